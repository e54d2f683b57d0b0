"""Any common audio file as float32 samples, mono, at 16 kHz."""

from earvox.audio.decoding import RATE, stream
from earvox.audio.loading import load

__all__ = ["RATE", "load", "stream"]
