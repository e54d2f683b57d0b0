"""Recording and training the miniature."""
