"""Audio that keeps arriving while the model is busy."""

import queue
import threading
import time
from collections.abc import Iterator
from typing import Any, BinaryIO

import numpy as np

from earvox.audio.decoding import stream
from earvox.errors import BadRecord

QUEUED_CHUNKS = 8192  # some minutes of a pipe's audio
QUEUED_FILE_CHUNKS = 512  # which are far longer
PIECE_SECONDS, MOST_SAMPLES = 3.0, 2**22


class ReadAhead:
    """A file's or pipe's samples, read by a thread. A microphone drops what nobody reads."""

    def __init__(self, file: BinaryIO) -> None:
        size = QUEUED_FILE_CHUNKS if file.seekable() else QUEUED_CHUNKS
        self._queue: queue.Queue[Any] = queue.Queue(size)  # samples, an error, or None
        self._first: np.ndarray | None = None
        threading.Thread(target=self._read, args=(file,), daemon=True).start()

    def _read(self, file: BinaryIO) -> None:
        try:
            for chunk in stream(file):
                self._queue.put(chunk)
            self._queue.put(None)
        except Exception as error:
            self._queue.put(error)

    def wait_for_audio(self) -> None:
        """Raises BadRecord if there is none."""
        self._first = self._next()
        if self._first is None:
            raise BadRecord("empty: there are no samples")

    def pieces(self) -> Iterator[np.ndarray]:
        """What has arrived, in pieces that grow for as long as the caller is quick with them."""
        wanted = 0
        while (chunk := self._next()) is not None:
            chunks, count = [chunk], len(chunk)
            while count < wanted and self._has_samples():
                chunks.append(chunk := self._queue.get())
                count += len(chunk)
            started = time.monotonic()
            yield np.concatenate(chunks)
            is_quick = time.monotonic() - started < PIECE_SECONDS
            wanted = min(2 * count, MOST_SAMPLES) if is_quick else count // 2

    def _has_samples(self) -> bool:
        return bool(self._queue.queue) and isinstance(self._queue.queue[0], np.ndarray)

    def _next(self) -> np.ndarray | None:
        item, self._first = self._queue.get() if self._first is None else self._first, None
        if isinstance(item, Exception):
            raise item
        return item
