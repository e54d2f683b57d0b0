"""What the benchmarks share: fresh inputs, paired timing and tables."""

import itertools
import statistics
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from rich.console import Console
from rich.table import Table

from earvox import audio
from earvox.corpora import read_corpora
from earvox.engine import Work
from earvox.miniature.speech import write_corpus
from earvox.records import Utterance

_seeds = itertools.count(9000)


@contextmanager
def fresh_corpus(count: int, seed: int | None = None) -> Iterator[Path]:
    """The manifest of utterances that no cache has seen."""
    with tempfile.TemporaryDirectory() as folder:
        yield write_corpus(Path(folder), count, next(_seeds) if seed is None else seed)


def batches(manifest: Path, size: int) -> Iterator[list[tuple[Utterance, np.ndarray]]]:
    utterances = (replace(u, language="en") for u in read_corpora([manifest]))
    while batch := list(itertools.islice(utterances, size)):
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


def compare(title: str, contenders: Sequence[Contender], count: int, repeats: int) -> list[Any]:
    """Time each in turn on the same fresh corpora, after a warm-up. Ratios are to the first.

    Returns their results for the last corpus.
    """
    with fresh_corpus(16) as manifest:
        for contender in contenders:
            contender.run(manifest)
    for _ in range(repeats):
        with fresh_corpus(count) as manifest:
            results = [contender.time(manifest) for contender in contenders]
    columns = "", "median s", "ratio (range)", "audio s encoded", "tokens"
    table = Table(*columns, title=f"{title}, {count} utterances", box=None)
    for contender in contenders:
        ratios = [a / b for a, b in zip(contender.seconds, contenders[0].seconds, strict=True)]
        table.add_row(
            contender.name,
            f"{statistics.median(contender.seconds):.2f}",
            f"{statistics.median(ratios):.1f} ({min(ratios):.1f}-{max(ratios):.1f})",
            f"{contender.spent.audio_seconds / repeats:,.0f}",
            f"{contender.spent.tokens // repeats:,}",
        )
    Console(width=100).print(table)
    return results
