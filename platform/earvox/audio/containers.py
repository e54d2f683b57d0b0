"""Opening a file or a pipe with FFmpeg."""

import io
import math
import wave
from typing import Any, BinaryIO

import av
from av.container import InputContainer

# Playlists and scripts (hls, concat, sdp) are absent, and no container may open a second file.
CONTAINERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,dts,eac3,flac,flv,loas,matroska,mov,mp3,mpeg,mpegts,"
    "mxf,nistsphere,nut,ogg,shn,sox,tta,voc,w64,wav,wv"
)
OPTIONS = {"format_whitelist": CONTAINERS, "protocol_whitelist": "none"}
# Searching 16-bit WAV for a hidden codec otherwise takes longer than decoding it.
OPTIONS["max_probe_packets"] = "1"
FILE_OPTIONS = {"max_size": str(2**17)}  # bytes in a packet of WAV; each costs Python calls
# By default FFmpeg listens to seconds of a pipe before it gives the first sample.
PIPE_OPTIONS = {"probesize": "32"}
PCM = {1: "u8", 2: "s16le", 3: "s24le", 4: "s32le"}  # by bytes per sample
UNKNOWN_SIZE = 0x7F00_0000  # Recorders that write to a pipe claim about 2 or 4 GB, or nothing.


class _Pipe:
    """Gives what has arrived, where a buffered `read` would wait for all that was asked."""

    def __init__(self, file: BinaryIO) -> None:
        self._read = file.read1 if isinstance(file, io.BufferedIOBase) else file.read
        self.head = io.BytesIO(self._read(4096))
        self.left = math.inf

    def read(self, size: int) -> bytes:
        size = int(min(size, self.left))
        data = self.head.read(size) or self._read(size)
        self.left -= len(data)
        return data


def open_container(file: BinaryIO) -> InputContainer:
    if file.seekable():
        return _open(file, OPTIONS | FILE_OPTIONS)
    pipe = _Pipe(file)
    try:
        header = wave.Wave_read(pipe.head)
        kind = PCM[header.getsampwidth()]
    except (wave.Error, EOFError, KeyError, RuntimeError):
        pipe.head.seek(0)
        return _open(pipe, OPTIONS | PIPE_OPTIONS)
    return _open_samples(pipe, header, kind)


def _open_samples(pipe: _Pipe, header: wave.Wave_read, kind: str) -> InputContainer:
    """FFmpeg's WAV reader first waits for 64 kB, two seconds at 16 kHz; its raw readers do not."""
    size = header.getnframes() * header.getnchannels() * header.getsampwidth()
    if 0 < size < UNKNOWN_SIZE:
        pipe.left = size
    shape = {"sample_rate": str(header.getframerate()), "ch_layout": f"{header.getnchannels()}C"}
    return _open(pipe, PIPE_OPTIONS | shape, kind)


def _open(source: Any, options: dict[str, str], kind: str | None = None) -> InputContainer:
    return av.open(source, "r", kind, container_options=options, metadata_errors="ignore")
