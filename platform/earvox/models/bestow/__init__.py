"""Bestow: a streaming Conformer, a conditioning network and a frozen language model."""
