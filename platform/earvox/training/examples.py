"""Chains with their encoded audio, as a training worker gets them."""

import random
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from earvox.prompts import Pair
from earvox.training.rows import Lesson, live_blocks


class Example(NamedTuple):
    draw: int  # its place in the order of training
    pair: Pair
    deltas: Sequence[str]
    samples: int
    state_counts: Sequence[int]  # at each live boundary
    states: bytes

    def rng(self, seed: int) -> random.Random:
        return random.Random(f"{seed} {self.draw}")


def lesson_without_audio(
    pair: Pair, deltas: Sequence[str], samples: int, block_seconds: float, mark: int = 0
) -> Lesson:
    """Its blocks have the true lengths, and differ from each other and from another mark's."""
    placeholder = np.zeros(samples, np.float32)
    blocks = live_blocks(placeholder, block_seconds)
    for index, block in enumerate(blocks):
        block.samples[:2] = mark, index
    return Lesson(pair, blocks, deltas)
