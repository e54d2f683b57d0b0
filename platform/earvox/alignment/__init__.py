"""Token times from a transcript and a translation."""
