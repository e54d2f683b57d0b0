"""Any common audio file as float32 samples, mono, at 16 kHz."""

from earvox.audio.decoding import stream
from earvox.audio.loading import Streamed, load, load_or_stream
from earvox.records import MAX_SECONDS, RATE

__all__ = ["MAX_SECONDS", "RATE", "Streamed", "load", "load_or_stream", "stream"]
