"""Simultaneous speech translation, learned from raw audio."""
