"""A talk as segments that end at pauses, with the silence between them left out."""

from collections.abc import Iterator

import numpy as np

from earvox.audio import RATE
from earvox.blocks import block_samples
from earvox.decoding.boundaries import Boundary, padded
from earvox.decoding.voice import FRAME, Detector

SPEECH, SILENCE = 0.5, 0.35  # Between these probabilities a frame is like the one before.
ONSET = 3 * FRAME  # Less speech than this is a click.
LEAD, TAIL = round(0.6 * RATE), round(0.3 * RATE)  # silence that a segment keeps at its ends
PAUSE = round(0.65 * RATE)
# From this share of the longest segment on, ever shorter pauses end it.
PATIENCE = 0.25
STRIDE = 8 * FRAME  # between looks at the audio, beside those at the ends of blocks


class Segmenter:
    """Takes a Cutter's place. Positions are in samples since the stream began."""

    def __init__(
        self, block_seconds: float, longest_seconds: float, detect: Detector | None = None
    ) -> None:
        self._size, self._longest = block_samples(block_seconds), block_samples(longest_seconds)
        self._detect = detect or Detector()
        self._held = np.zeros(0, np.float32)  # from `_start` on, and in no boundary yet
        self._start = self._total = self._looked = self._judged = self._decided = 0
        self._segment: int | None = None  # where the open one began
        self._speaking = False
        self._changed = 0  # where `_speaking` last did
        self._onset = 0  # of the open segment's speech

    def push(self, samples: np.ndarray) -> list[Boundary]:
        boundaries: list[Boundary] = []
        while len(samples):
            since = self._decided if self._segment is None else self._start
            room = min(STRIDE - self._total % STRIDE, since + self._size - self._total)
            part, samples = samples[:room], samples[room:]
            self._held = np.concatenate([self._held, part])
            self._total += len(part)
            if len(part) == room:
                boundaries += self._look()
        return boundaries

    def flush(self) -> list[Boundary]:
        boundaries = list(self._look())
        boundaries.append(self._close(self._start if self._segment is None else self._total))
        self._speaking, self._changed = False, self._judged
        self._detect.reset()
        return boundaries

    def _look(self) -> Iterator[Boundary]:
        unseen, self._looked = self._held[self._looked - self._start :], self._total
        for chance in self._detect(unseen):
            yield from self._judge(chance)
        if self._segment is None:
            self._drop(self._judged - ONSET - LEAD)
            if self._total - self._decided >= self._size:
                yield self._take(self._start)
        yield from self._blocks(self._total)

    def _judge(self, chance: float) -> Iterator[Boundary]:
        if (chance >= (SILENCE if self._speaking else SPEECH)) != self._speaking:
            self._speaking, self._changed = not self._speaking, self._judged
        self._judged += FRAME
        lasted = self._judged - self._changed
        if self._segment is None:
            if self._speaking and lasted >= ONSET:
                self._drop(self._changed - LEAD)
                self._segment, self._onset = self._start, self._changed
        elif not self._speaking and lasted >= self._pause(self._judged - self._segment):
            end = min(self._judged, self._changed + TAIL)
            yield from self._blocks(end - 1)
            yield self._close(end)
            self._detect.reset()

    def _pause(self, age: int) -> float:
        """How long a pause has to be to end a segment of this age."""
        return max(2 * FRAME, PAUSE * min(1, (1 - age / self._longest) / (1 - PATIENCE)))

    def _blocks(self, until: int) -> Iterator[Boundary]:
        while self._segment is not None and (end := self._start + self._size) <= until:
            if end + self._size <= self._segment + self._longest:
                yield self._take(end)
            else:  # No pause came, and there is no room for another block.
                yield self._close(self._quietest())
                self._segment = self._onset = self._start

    def _quietest(self) -> int:
        """A place in the second half of the block."""
        skipped, count = self._size // 2, self._size // 2 // FRAME
        frames = self._held[skipped : skipped + count * FRAME].reshape(count, FRAME)
        return self._start + skipped + int(np.square(frames).sum(1).argmin()) * FRAME + FRAME // 2

    def _close(self, end: int) -> Boundary:
        is_whole, self._segment = self._segment == self._start, None
        boundary = self._take(end)._replace(final=True)
        first, last = boundary.speech or (0, 0)
        # What a forced cut leaves may be all but silence, for which a model would invent text.
        return boundary._replace(empty=True) if is_whole and last - first < ONSET else boundary

    def _take(self, end: int) -> Boundary:
        samples = self._held[: max(0, end - self._start)]
        first, last = max(self._start, self._onset), end if self._speaking else self._changed
        speech = (first, min(end, last)) if first < min(end, last) else None
        self._drop(end)
        self._decided = self._total
        return Boundary(padded(samples), self._total, empty=not len(samples), speech=speech)

    def _drop(self, until: int) -> None:
        if until > self._start:
            self._held, self._start = self._held[until - self._start :], until
