"""The jobs, on Ray."""
