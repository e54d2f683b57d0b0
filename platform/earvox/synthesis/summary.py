"""How long the chains of each language and margin wait."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from earvox.metrics.latency import al, emissions
from earvox.records import Chain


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
    delays = emissions(chain)
    return al(delays, chain.duration_seconds, len(delays))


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
