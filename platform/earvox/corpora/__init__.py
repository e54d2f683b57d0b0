"""Corpora in their published layouts, read as utterances. No audio is decoded here."""

from earvox.corpora.reading import read_corpora

__all__ = ["read_corpora"]
