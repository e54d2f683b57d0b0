"""Where a live stream decides: after every full block, and once more at its end."""

from typing import NamedTuple

import numpy as np

from earvox.blocks import TOKEN_SAMPLES, Block, block_samples, cut


class Boundary(NamedTuple):
    block: Block
    end_samples: int  # since the stream began
    final: bool = False
    empty: bool = False  # the block is padding or silence
    speech: tuple[int, int] | None = None  # where the block's starts and ends, if it has any


def padded(samples: np.ndarray) -> Block:
    """A copy, of at least one audio token."""
    return Block(np.pad(samples, (0, max(0, TOKEN_SAMPLES - len(samples)))))


class Cutter:
    """Turns packets of any size into boundaries, using each sample once."""

    def __init__(self, block_seconds: float) -> None:
        self._buffer = np.empty(block_samples(block_seconds), np.float32)
        self._held = self._total = 0

    def push(self, samples: np.ndarray) -> list[Boundary]:
        boundaries, size = [], len(self._buffer)
        while len(samples):
            part, samples = samples[: size - self._held], samples[size - self._held :]
            self._buffer[self._held : self._held + len(part)] = part
            self._held += len(part)
            self._total += len(part)
            if self._held == size:
                boundaries.append(self._take())
        return boundaries

    def flush(self) -> list[Boundary]:
        """The final boundary, whose block is the remainder."""
        return [self._take()._replace(final=True)]

    def _take(self) -> Boundary:
        held, self._held = self._held, 0
        speech = (self._total - held, self._total) if held else None
        return Boundary(padded(self._buffer[:held]), self._total, empty=not held, speech=speech)


def boundaries(
    samples: np.ndarray, block_seconds: float, merge_tail: bool = False
) -> list[Boundary]:
    """A whole recording's, as a live stream meets them or with the paper's merged short tail."""
    if not merge_tail:
        cutter = Cutter(block_seconds)
        return cutter.push(samples) + cutter.flush()
    blocks = cut(samples, block_seconds)
    ends = np.cumsum([len(block.samples) for block in blocks]).tolist()
    return [Boundary(b, end, end == len(samples)) for b, end in zip(blocks, ends, strict=True)]
