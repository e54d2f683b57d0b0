"""Blocks of audio, and the boundaries at which a translator writes or waits."""

import hashlib
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np

from earvox.records import RATE

BLOCK_SECONDS, MIN_BLOCK_SECONDS, MAX_BLOCK_SECONDS = 2.0, 0.16, 20.0
# A last block shorter than this share of a full one (0.5 s of 2 s) joins the block before.
SHORT_TAIL = 0.25
TOKEN_SAMPLES = 640  # one audio token


@dataclass(frozen=True, eq=False)
class Block:
    """Audio that a model encodes in one piece."""

    samples: np.ndarray  # float32, mono, at RATE

    @cached_property
    def key(self) -> str:
        """Equal for equal audio, so that caches find it again whoever sends it."""
        return hashlib.sha256(np.ascontiguousarray(self.samples).data).hexdigest()

    def __hash__(self) -> int:
        return hash(self.key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Block) and self.key == other.key

    @property
    def seconds(self) -> float:
        return len(self.samples) / RATE


class Prefix(Block):
    """All of the audio so far, with more to come."""

    @cached_property
    def key(self) -> str:
        return f"{super().key}+"


def block_samples(block_seconds: float) -> int:
    return round(block_seconds * RATE)


def cut(samples: np.ndarray, block_seconds: float = BLOCK_SECONDS) -> list[Block]:
    """A whole recording's blocks, with a short tail merged."""
    size = block_samples(block_seconds)
    starts = list(range(0, len(samples), size))
    if len(starts) > 1 and len(samples) - starts[-1] < SHORT_TAIL * size:
        starts.pop()
    return [Block(samples[start:end]) for start, end in pairwise([*starts, len(samples)])]
