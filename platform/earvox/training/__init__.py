"""What an adapter learns from, in which order, and which checkpoint is best. It needs no torch."""
