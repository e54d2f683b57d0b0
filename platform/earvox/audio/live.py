"""Audio that keeps arriving while the model is busy."""

import queue
import threading
from typing import BinaryIO, Self

import numpy as np

from earvox.audio.decoding import stream
from earvox.errors import BadRecord

QUEUED_CHUNKS = 8192  # some minutes of audio


class ReadAhead:
    """A file's or pipe's samples, read by a thread. A microphone drops what nobody reads."""

    def __init__(self, file: BinaryIO) -> None:
        self._queue: queue.Queue[np.ndarray | Exception] = queue.Queue(QUEUED_CHUNKS)
        self._first: np.ndarray | None = None
        threading.Thread(target=self._read, args=(file,), daemon=True).start()

    def _read(self, file: BinaryIO) -> None:
        try:
            for chunk in stream(file):
                self._queue.put(chunk)
            self._queue.put(StopIteration())
        except Exception as error:
            self._queue.put(error)

    def wait_for_audio(self) -> None:
        """Raises BadRecord if there is none."""
        self._first = next(self, None)
        if self._first is None:
            raise BadRecord("empty: there are no samples")

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> np.ndarray:
        item, self._first = self._queue.get() if self._first is None else self._first, None
        if isinstance(item, Exception):
            raise item
        return item
