"""One recording, or one segment of it, as an array."""

import errno
import io
import math
import os
from collections.abc import Iterable
from contextlib import closing
from typing import BinaryIO

import numpy as np

from earvox import storage
from earvox.audio import embedded
from earvox.audio.decoding import RATE, decode
from earvox.errors import BadRecord
from earvox.records import AudioSource

# Any other failure may be the whole store's, and must not pass for a bad recording.
ABOUT_ONE_FILE = frozenset({errno.ENOENT, errno.EACCES, errno.EPERM, errno.EINVAL})


def load(source: AudioSource, max_seconds: float | None = None) -> np.ndarray:
    """The samples of `source`. Raises BadRecord, with the reason, if it cannot be used."""
    start = round(source.offset_seconds * RATE)
    wanted = None if source.duration_seconds is None else round(source.duration_seconds * RATE)
    try:
        with _open(source) as file, closing(decode(_filled(file), start, source.channel)) as chunks:
            samples = _gather(chunks, wanted, math.inf if max_seconds is None else max_seconds)
    except OSError as error:
        if error.errno not in ABOUT_ONE_FILE or source.uri.startswith(storage.S3):
            raise
        raise BadRecord(f"unreadable file: {source.uri}: {os.strerror(error.errno)}") from error
    if len(samples):
        return samples
    if start and wanted != 0:
        raise BadRecord(f"the offset, {source.offset_seconds:g} s, is past the end of the audio")
    raise BadRecord("empty audio: no samples")


def _open(source: AudioSource) -> BinaryIO:
    if not storage.is_file(source.uri):
        raise BadRecord(f"missing file: {source.uri}")
    if source.row is None:
        return storage.open_binary(source.uri)
    content = embedded.read(source.uri, source.row)
    if isinstance(content, bytes):
        return io.BytesIO(content)
    return _open(AudioSource(storage.join(storage.parent(source.uri), content)))


def _filled(file: BinaryIO) -> BinaryIO:
    if not file.read(1):
        raise BadRecord("empty file: zero bytes")
    file.seek(0)
    return file


def _gather(chunks: Iterable[np.ndarray], wanted: int | None, max_seconds: float) -> np.ndarray:
    kept, count = [np.empty(0, np.float32)], 0
    for chunk in chunks:
        kept.append(chunk if wanted is None else chunk[: wanted - count])
        count += len(kept[-1])
        if count / RATE > max_seconds:
            raise BadRecord(f"too long: over {max_seconds:g} s")
        if count == wanted:
            break
    return np.concatenate(kept)
