"""The search for the most real-time streams with 95% of their blocks answered within a second."""

import random
import time
from collections.abc import Callable

import numpy as np

from earvox.audio import RATE
from earvox.miniature.speech import speak
from harness import seeds

BLOCK, DEADLINE, SHARE, GRACE = 32_000, 1.0, 95, 3.0
STAGGER = 4.0  # seconds over which the streams start
Load = Callable[[int, float], np.ndarray]  # each block's lag, for so many streams and seconds


def script(seconds: float) -> list[np.ndarray]:
    """One stream's sentences, which no cache has seen."""
    rng, sentences = random.Random(next(seeds)), []
    while sum(map(len, sentences)) < seconds * RATE:
        sentences.append((speak(rng).samples * 32767).astype("<i2"))
    return sentences


def holds(load: Load, streams: int, seconds: float) -> bool:
    median, high = np.percentile(load(streams, seconds), [50, SHARE], method="higher")
    print(f"{streams:6d} streams: median {median:.3f} s, 95th percentile {high:.3f} s", flush=True)
    time.sleep(5 * (high > DEADLINE))  # for the backlog to clear
    return bool(high <= DEADLINE)


def most(name: str, load: Load, first: int, seconds: float) -> int:
    """Doubles the load until it fails, and then narrows it down to a tenth."""
    print(name, flush=True)
    load(max(1, first // 2), 6)  # to warm up
    low, high = 0, None
    while high is None or high - low > max(1, low // 10):
        streams = max(first, 2 * low) if high is None else (low + high) // 2
        low, high = (streams, high) if holds(load, streams, seconds) else (low, streams)
    return low
