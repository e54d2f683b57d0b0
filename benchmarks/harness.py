"""What the benchmarks share: fresh inputs and paired timing."""

import itertools
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from more_itertools import chunked

import figures
from earvox import audio
from earvox.corpora import read_corpora
from earvox.engine import Work
from earvox.miniature.speech import write_corpus
from earvox.records import Utterance

SEED_VARIABLE = "EARVOX_BENCHMARK_SEED"
seeds = itertools.count(10**4 * (1 + int(os.environ.get(SEED_VARIABLE, 0))))


@contextmanager
def fresh_corpus(count: int, seed: int | None = None) -> Iterator[Path]:
    """The manifest of utterances that no cache has seen."""
    with tempfile.TemporaryDirectory() as folder:
        yield write_corpus(Path(folder), count, next(seeds) if seed is None else seed)


def batches(manifest: Path, size: int) -> Iterator[list[tuple[Utterance, np.ndarray]]]:
    utterances = (replace(u, language="en") for u in read_corpora([manifest]))
    for batch in chunked(utterances, size):
        yield [(utterance, audio.load(utterance.audio)) for utterance in batch]


@dataclass
class Contender:
    name: str
    run: Callable[[Path], Any]
    work: Callable[[], Work]
    seconds: list[float] = field(default_factory=list)
    spent: Work = field(default_factory=Work)

    def time(self, manifest: Path) -> Any:
        before, started = self.work(), time.perf_counter()
        result = self.run(manifest)
        self.seconds.append(time.perf_counter() - started)
        self.spent += self.work() - before
        return result

    def __str__(self) -> str:
        runs = len(self.seconds)
        heard, tokens = self.spent.audio_seconds / runs, self.spent.tokens // runs
        return f"{statistics.median(self.seconds):.1f} s ({heard:,.0f} s heard, {tokens:,} tokens)"


def compare(title: str, contenders: Sequence[Contender], count: int, repeats: int) -> list[Any]:
    """Time each in turn on the same fresh corpora, after a warm-up. Ratios are to the first.

    Returns their results for the last corpus.
    """
    with fresh_corpus(max(1, count // 6)) as manifest:
        for contender in contenders:
            contender.run(manifest)
    for _ in range(repeats):
        with fresh_corpus(count) as manifest:
            results = [contender.time(manifest) for contender in contenders]
    ours, *others = contenders
    for other in others:
        ratios = [a / b for a, b in zip(other.seconds, ours.seconds, strict=True)]
        figures.state(f"{title}, {count} utterances", str(ours), f"{other.name}: {other}", ratios)
    return results
