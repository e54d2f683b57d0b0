"""Forced alignment. torchaudio has it, but with a torch of another build that stops every model."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Span(NamedTuple):
    start: int
    end: int
    chance: float  # the label's mean over these frames


def align(log_chances: np.ndarray, labels: Sequence[int], blank: int) -> list[Span]:
    """Each label's frames on the likeliest path through (frames, symbols), which has room."""
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    # A state is reached from itself, from the one before, or over a blank from another label.
    ways = np.full((3, len(states)), -np.inf)
    barred = np.where(states[2:] == states[:-2], -np.inf, 0)
    moves = np.zeros((len(log_chances), len(states)), np.int8)
    best = np.where(np.arange(len(states)) == 0, 0, -np.inf)
    for frame, row in enumerate(log_chances):
        ways[0], ways[1, 1:], ways[2, 2:] = best, best[:-1], best[:-2] + barred
        moves[frame], best = ways.argmax(0), ways.max(0) + row[states]
    path, state = np.zeros(len(moves), int), len(states) - 2 + int(best[-2:].argmax())
    for frame in reversed(range(len(moves))):
        path[frame], state = state, state - int(moves[frame, state])
    edges = np.searchsorted(path, np.arange(1, len(states))).reshape(-1, 2).tolist()
    return [
        Span(start, end, float(np.exp(log_chances[start:end, label]).mean()))
        for (start, end), label in zip(edges, labels, strict=True)
    ]
