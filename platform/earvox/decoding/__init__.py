"""Translating as the audio arrives. Files, sweeps and sockets all drive the one loop here."""
