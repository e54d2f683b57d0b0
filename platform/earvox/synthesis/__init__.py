"""Chains from a model's own translations of an utterance's prefixes."""
