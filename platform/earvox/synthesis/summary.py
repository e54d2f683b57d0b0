"""How long the chains of each language and margin wait."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from earvox.records import Chain
from earvox.text import units


@dataclass(frozen=True)
class Summary:
    target_language: str
    margin: float
    chains: int
    wait_share: float  # of the boundaries before the last, which always commits
    mean_lag_seconds: float
    mean_duration_seconds: float  # the lag of waiting for the end


def lag_seconds(chain: Chain) -> float:
    """Average Lagging, with the chain's own text as the reference."""
    language, duration = chain.target_language, chain.duration_seconds
    delays = [step.end_seconds for step in chain.steps for _ in units(step.text, language)]
    counted = delays[: 1 + sum(delay < duration for delay in delays)]
    return sum(d - i * duration / len(delays) for i, d in enumerate(counted)) / len(counted)


def summarize(chains: Iterable[Chain]) -> list[Summary]:
    totals: dict[tuple[str, float], list[float]] = defaultdict(lambda: [0.0] * 5)
    for chain in chains:
        early = chain.steps[:-1]
        waits = sum(not step.text for step in early)
        own = 1, waits, len(early), lag_seconds(chain), chain.duration_seconds
        key = chain.target_language, chain.margin
        totals[key] = [a + b for a, b in zip(totals[key], own, strict=True)]
    return [
        Summary(language, margin, int(count), waits / max(early, 1), lag / count, seconds / count)
        for (language, margin), (count, waits, early, lag, seconds) in sorted(totals.items())
    ]
