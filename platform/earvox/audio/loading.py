"""One recording, or one segment of it, as an array or as chunks."""

import errno
import io
import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from earvox import storage, uris
from earvox.audio import embedded
from earvox.audio.decoding import RATE, decode, drop
from earvox.errors import BadRecord, Unreachable
from earvox.records import AudioSource

# Any other failure may be the whole store's, and must not pass for a bad recording.
ABOUT_ONE_FILE = frozenset({errno.EACCES, errno.EPERM, errno.EINVAL})
HELD_SECONDS = 45


@dataclass(frozen=True)
class Streamed:
    """A recording that is too long to hold. It has been decoded once, so it is known to be good."""

    source: AudioSource
    head: np.ndarray  # its first samples
    length: int

    def __len__(self) -> int:
        return self.length

    def rest(self) -> Iterator[np.ndarray]:
        return drop(_chunks(self.source, None), len(self.head))


def load(source: AudioSource, max_seconds: float | None = None) -> np.ndarray:
    """The samples of `source`. Raises BadRecord, with the reason, if it cannot be used."""
    return np.concatenate(list(_chunks(source, max_seconds)))


def load_or_stream(source: AudioSource, max_seconds: float | None = None) -> np.ndarray | Streamed:
    kept, count = [], 0
    for chunk in _chunks(source, max_seconds):
        if count <= HELD_SECONDS * RATE:
            kept.append(chunk)
        count += len(chunk)
    head = np.concatenate(kept)
    return Streamed(source, head, count) if count > HELD_SECONDS * RATE else head


def _chunks(source: AudioSource, max_seconds: float | None) -> Iterator[np.ndarray]:
    start, count = round(source.offset_seconds * RATE), 0
    wanted = None if source.duration_seconds is None else round(source.duration_seconds * RATE)
    try:
        with _open(source) as file, closing(decode(_filled(file), start, source.channel)) as chunks:
            for chunk in chunks:
                kept = chunk if wanted is None else chunk[: wanted - count]
                count += len(kept)
                if max_seconds and count / RATE > max_seconds:
                    raise BadRecord(f"too long: over {max_seconds:g} s")
                yield kept
                if count == wanted:
                    break
    except FileNotFoundError as error:
        raise _missing(source) from error
    except OSError as error:
        if error.errno not in ABOUT_ONE_FILE or source.uri.startswith(uris.S3):
            raise
        reason = f"unreadable file: {source.uri}: {os.strerror(error.errno)}"
        raise Unreachable(reason, source.uri) from error
    if not count and start and wanted != 0:
        raise BadRecord(f"the offset, {source.offset_seconds:g} s, is past the end of the audio")
    if not count:
        raise BadRecord("empty audio: no samples")


def _open(source: AudioSource) -> BinaryIO:
    # Opening an object asks for it anyway. Opening a named pipe would wait.
    if (uris.is_local(source.uri) or source.row is not None) and not storage.is_file(source.uri):
        raise _missing(source)
    if source.row is None:
        return storage.open_binary(source.uri)
    content = embedded.read(source.uri, source.row)
    if isinstance(content, bytes):
        return io.BytesIO(content)
    return _open(AudioSource(uris.join(uris.parent(source.uri), content)))


def _missing(source: AudioSource) -> Unreachable:
    return Unreachable(f"missing file: {source.uri}", source.uri)


def _filled(file: BinaryIO) -> BinaryIO:
    if not file.read(1):
        raise BadRecord("empty file: zero bytes")
    file.seek(0)
    return file
