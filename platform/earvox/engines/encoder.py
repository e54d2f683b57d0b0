"""Audio is encoded once, however many prompts hold it."""

from collections.abc import Sequence
from typing import Any

import torch
from cachetools import LRUCache
from more_itertools import chunked
from torch import Tensor

from earvox.blocks import Block
from earvox.models.family import Family

CACHE_BYTES = 2**30
CACHE_BLOCKS = 4096  # bounds a small model's cache, whose blocks are too light to fill the bytes
GPU_BATCH_FACTOR = 8


def states_cache(most: int) -> LRUCache[str, Tensor]:
    return LRUCache(CACHE_BYTES, lambda states: max(states.nbytes, CACHE_BYTES // most))


class CachedEncoder:
    def __init__(self, family: Family, model: Any, device: torch.device) -> None:
        self._family, self._model = family, model
        self._batch = family.encoder_batch * (1 if device.type == "cpu" else GPU_BATCH_FACTOR)
        self._cache = states_cache(CACHE_BLOCKS)
        self.seconds = 0.0  # encoded so far

    def __call__(self, blocks: Sequence[Block]) -> list[Tensor]:
        states = {block.key: self._cache[block.key] for block in blocks if block.key in self._cache}
        missing = {block.key: block for block in blocks if block.key not in states}
        ordered = sorted(missing.values(), key=lambda block: len(block.samples))
        for batch in chunked(ordered, self._batch):
            for block, encoded in zip(batch, self._family.encode(self._model, batch), strict=True):
                # A view would keep its whole batch alive.
                states[block.key] = self._cache[block.key] = encoded.clone()
                self.seconds += block.seconds
        return [states[block.key] for block in blocks]
