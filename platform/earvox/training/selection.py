"""Which candidate checkpoint is best, from its rollouts on the withheld chains."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from earvox.metrics import latency, quality
from earvox.policies import Offline
from earvox.prompts import MULTI_TURN
from earvox.records import Chain, Rollout
from earvox.text import units

# Anchors are the base model's translations, so its chrF against them is 100. The gate allows 2%.
GATE_CHRF = 98.0
GRID_POINTS = 20
THRESHOLD_TOLERANCE = 1.0  # chrF that the recommended threshold may give up for speed
WAITING_TOLERANCE = 0.1  # A wait policy's thresholds differ less in speed.
Pairs = Sequence[tuple[Rollout, Chain]]


class Point(NamedTuple):
    threshold: float
    chrf: float
    laal_seconds: float


@dataclass(frozen=True)
class Candidate:
    adapter: str
    full_audio_chrf: float
    criteria: dict[str, float]  # higher is better
    points: list[Point]

    @property
    def passes_gate(self) -> bool:
        return self.full_audio_chrf >= GATE_CHRF

    def recommended(self) -> Point:
        return _recommended(self.points)


def _recommended(points: Sequence[Point], tolerance: float = THRESHOLD_TOLERANCE) -> Point:
    """The fastest threshold of nearly the best quality; among equals, the nearest to 0."""
    enough = max(point.chrf for point in points) - tolerance
    good = (point for point in points if point.chrf >= enough)
    return min(good, key=lambda point: (point.laal_seconds, abs(point.threshold)))


@dataclass(frozen=True)
class Selection:
    candidates: list[Candidate]
    mean_ranks: dict[str, float]  # by adapter, of those that were ranked
    chosen: Candidate

    @property
    def reason(self) -> str:
        passed, count = sum(c.passes_gate for c in self.candidates), len(self.candidates)
        gate = (
            f"{passed} of {count} candidates keep a full-audio chrF of {GATE_CHRF:g}"
            if passed
            else f"No candidate keeps a full-audio chrF of {GATE_CHRF:g}, so all were ranked"
        )
        return (
            f"{gate}. The chosen one has {self.chosen.full_audio_chrf:.1f}, and the lowest mean"
            f" rank ({self.mean_ranks[self.chosen.adapter]:.2f})."
        )


def _paired(
    rollouts: Iterable[Rollout], chains: Iterable[Chain]
) -> Mapping[str, Mapping[float | None, Pairs]]:
    """By adapter and threshold. The offline ones have none."""
    anchors = {(chain.utterance.id, chain.target_language): chain for chain in chains}
    found: dict[str, dict[float | None, list[tuple[Rollout, Chain]]]] = defaultdict(dict)
    for rollout in rollouts:
        if chain := anchors.get((rollout.utterance.id, rollout.target_language)):
            value = None if rollout.point.policy == Offline.name else rollout.point.value
            found[rollout.point.adapter].setdefault(value, []).append((rollout, chain))
    return found


def thresholds(
    rollouts: Iterable[Rollout], chains: Iterable[Chain]
) -> tuple[float, list[Point], Point]:
    """Of one system: its offline chrF, its points, and the recommended one."""
    (by_value,) = _paired(rollouts, chains).values()
    points = _points(by_value)
    return _whole_chrf(by_value[None]), points, _recommended(points, WAITING_TOLERANCE)


def select(rollouts: Iterable[Rollout], chains: Iterable[Chain]) -> Selection:
    """Candidates are the rollouts' adapters. Of two that tie throughout, the later name wins."""
    found = _paired(rollouts, chains)
    points = {adapter: _points(by_value) for adapter, by_value in found.items()}
    latencies = [[point.laal_seconds for point in own] for own in points.values()]
    grid = np.linspace(max(map(min, latencies)), max(map(max, latencies)), GRID_POINTS)
    candidates = [_candidate(name, found[name], points[name], grid) for name in sorted(found)]
    ranked = [candidate for candidate in candidates if candidate.passes_gate] or candidates
    ranks = {candidate.adapter: _mean_rank(candidate, ranked) for candidate in ranked}
    chosen = min(ranked[::-1], key=lambda c: (ranks[c.adapter], -c.criteria["attainable_chrf"]))
    return Selection(candidates, ranks, chosen)


def _points(by_value: Mapping[float | None, Pairs]) -> list[Point]:
    return sorted(
        Point(value, _whole_chrf(pairs), fmean(_laal(*pair) for pair in pairs))
        for value, pairs in by_value.items()
        if value is not None
    )


def _candidate(
    adapter: str, by_value: Mapping[float | None, Pairs], points: list[Point], grid: np.ndarray
) -> Candidate:
    criteria = {
        "mean_chrf": fmean(point.chrf for point in points),
        "attainable_chrf": fmean(
            max(point.chrf for point in points if point.laal_seconds <= budget) for budget in grid
        ),
    }
    unbiased = by_value[0.0]  # the model's own decisions
    if unbiased[0][0].point.protocol == MULTI_TURN:
        criteria["productive_partial_chrf"] = _productive_partial(unbiased)
        criteria["wait_balanced_accuracy"] = _wait_balanced_accuracy(unbiased)
    return Candidate(adapter, _whole_chrf(by_value[None]), criteria, points)


def _mean_rank(candidate: Candidate, ranked: Sequence[Candidate]) -> float:
    return fmean(
        1 + sum(other.criteria[name] > value + 1e-9 for other in ranked)
        for name, value in candidate.criteria.items()
    )


def _laal(rollout: Rollout, chain: Chain) -> float:
    return latency.latencies(rollout, chain.text)["laal"] or 0.0


def _chrf(texts: Iterable[tuple[str, str, str]]) -> float:
    """Of outputs with their references and languages: the mean of each language's score."""
    counts = defaultdict(list)
    for output, reference, language in texts:
        counts[language].append(quality.statistics(output, reference, language)[0])
    return fmean([float(quality.chrf(np.sum(rows, 0))) for rows in counts.values()] or [0.0])


def _whole_chrf(pairs: Pairs) -> float:
    return _chrf((rollout.text, chain.text, chain.target_language) for rollout, chain in pairs)


def _productive_partial(pairs: Pairs) -> float:
    """The output after each early step that adds text, against as many units of the anchor."""
    texts = []
    for rollout, chain in pairs:
        language, output = chain.target_language, ""
        anchor = units(chain.text, language)
        for step in (step for step in rollout.steps[:-1] if step.text):
            output += step.text
            texts.append((output, "".join(anchor[: len(units(output, language))]), language))
    return _chrf(texts)


def _wait_balanced_accuracy(pairs: Pairs) -> float:
    agreed = defaultdict(list)
    for rollout, chain in pairs:
        for ours, theirs in zip(rollout.steps, chain.steps[:-1], strict=False):
            agreed[bool(theirs.text)].append(bool(ours.text) == bool(theirs.text))
    return fmean([fmean(one_kind) for one_kind in agreed.values()] or [0.0])
