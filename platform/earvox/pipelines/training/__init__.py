"""The training job: chains in, a selected adapter out."""
