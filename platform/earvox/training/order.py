"""Which chains each update learns from. It depends on the seed alone, not on the workers."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np


@dataclass(frozen=True)
class Order:
    sizes: np.ndarray  # of each chain
    batch_size: int
    micro_batch: int  # the most chains in one pass
    workers: int
    seed: int
    pooled: int = 1  # So many batches are drawn together and cut by size, which saves padding.

    @property
    def passes(self) -> int:
        """In each update. Every worker has to make the same number."""
        return -(-self.batch_size // (self.workers * self.micro_batch))

    def chain(self, draw: int) -> int:
        """The chain at this place in the endless sequence of shuffled epochs."""
        epoch, place = divmod(draw, len(self.sizes))
        return int(_shuffled(len(self.sizes), self.seed, epoch)[place])

    def _batch(self, update: int) -> list[int]:
        """The largest first."""
        (pool, place), size = divmod(update, self.pooled), self.batch_size
        draws = range(pool * self.pooled * size, (pool + 1) * self.pooled * size)
        start = size * np.random.default_rng([self.seed, pool]).permutation(self.pooled)[place]
        return sorted(draws, key=lambda draw: -self.sizes[self.chain(draw)])[start : start + size]

    def draws(self, update: int, rank: int) -> list[Sequence[int]]:
        """One worker's part of an update, by pass, about as large as the others'. Some are empty
        when the batch does not divide."""
        slots = self.workers * self.passes
        dealt: list[list[int]] = [[] for _ in range(slots)]
        for place, draw in enumerate(self._batch(update)):
            lap, slot = divmod(place, slots)
            dealt[slots - 1 - slot if lap % 2 else slot].append(draw)
        return list(dealt[rank :: self.workers])


@lru_cache(maxsize=4)
def _shuffled(count: int, seed: int, epoch: int) -> np.ndarray:
    return np.random.default_rng([seed, epoch]).permutation(count)
