"""When each unit of a translation was said, as a chain."""

import math
from collections.abc import Sequence
from itertools import accumulate

import numpy as np
import regex

from earvox.audio import RATE
from earvox.blocks import cut
from earvox.records import Chain, Step, Utterance

_OPEN_ENDED = regex.compile(r"\p{P}$")


def due(units: Sequence[str], said: Sequence[float | None]) -> list[float]:
    """When each unit can be written, given when its source was said; infinite for the end.

    A unit with no source waits for the next. So does one that ends in punctuation, which only
    what follows can settle. None comes before an earlier one.
    """
    times, following = [math.inf] * len(units), math.inf
    for index in reversed(range(len(units) - 1)):
        own = said[index]
        if own is not None:
            following = max(own, following) if _OPEN_ENDED.search(units[index]) else own
        times[index] = following
    return list(accumulate(times, max))


def chain(
    utterance: Utterance,
    language: str,
    units: Sequence[str],
    said: Sequence[float | None],
    samples: np.ndarray,
    step_seconds: float,
) -> Chain:
    """Each unit goes to the first boundary at which it is due."""
    ends = np.cumsum([len(block.samples) for block in cut(samples, step_seconds)]) / RATE
    texts = [""] * len(ends)
    for unit, place in zip(units, np.searchsorted(ends[:-1], due(units, said)), strict=True):
        texts[place] += unit
    return Chain(utterance, language, tuple(map(Step, ends.tolist(), texts)), margin=0.0)
