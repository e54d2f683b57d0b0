"""Makers of the bundled model and recordings. Run each with `python -m` from the root."""
