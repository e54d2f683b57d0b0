"""Which curves can be set against each other, and how they come out."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from earvox.metrics import frontier
from earvox.metrics.frontier import Estimate, Frontier, Span
from earvox.metrics.series import Case, Series
from earvox.metrics.sweep import Sweep

# Models reject a few different clips. Sweeps that share this much are compared on what they share.
MIN_OVERLAP = 0.9
_Member = tuple[Sweep, Series]


@dataclass(frozen=True, eq=False)
class Curve:
    """One sweep's points of one adapter, protocol and policy, in the order of their values."""

    sweep: Sweep
    series: tuple[Series, ...]
    frontier: Frontier


@dataclass(frozen=True)
class Difference:
    better: Curve
    worse: Curve
    span: Span
    area: Estimate


@dataclass(frozen=True, eq=False)
class Comparison:
    """Curves of one language, on the same utterances and references, by one measure of quality."""

    language: str
    curves: tuple[Curve, ...]
    latency: str
    quality: str  # its name, for labels
    left_out: int  # utterances that only some of the curves have

    @property
    def cases(self) -> tuple[Case, ...]:
        return self.curves[0].series[0].cases

    @property
    def span(self) -> Span | None:
        return frontier.shared_span([curve.frontier for curve in self.curves])

    def area(self, curve: Curve) -> Estimate | None:
        span = self.span
        return frontier.estimate(curve.frontier.area(span), len(self.cases)) if span else None

    def differences(self) -> Iterator[Difference]:
        """Each pair's difference in area, over its own interval if all curves share none."""
        shared = self.span
        for a, b in combinations(self.curves, 2):
            if span := shared or frontier.shared_span([a.frontier, b.frontier]):
                gap = a.frontier.area(span) - b.frontier.area(span)
                better, worse, gap = (a, b, gap) if gap[0] >= 0 else (b, a, -gap)
                if area := frontier.estimate(gap, len(self.cases)):
                    yield Difference(better, worse, span, area)


def compare(sweeps: Sequence[Sweep], latency: str = "laal") -> list[Comparison]:
    """A comparison for each language, or several where utterances or references differ."""
    groups: list[_Group] = []
    for sweep in sweeps:
        for series in sweep.series:
            if not any(group.take((sweep, series)) for group in groups):
                groups.append(_Group([(sweep, series)], set(series.cases), set(series.cases)))
    return sorted((_comparison(group, latency) for group in groups), key=lambda c: c.language)


@dataclass
class _Group:
    members: list[_Member]
    shared: set[Case]
    seen: set[Case]

    def take(self, member: _Member) -> bool:
        series = member[1]
        if series.language != self.members[0][1].language:
            return False
        shared, seen = self.shared.intersection(series.cases), self.seen.union(series.cases)
        if fits := len(shared) >= MIN_OVERLAP * len(seen):
            self.members, self.shared, self.seen = [*self.members, member], shared, seen
        return fits


def _comparison(group: _Group, latency: str) -> Comparison:
    points: dict[tuple[Sweep, str, str, str], list[Series]] = defaultdict(list)
    for sweep, series in group.members:
        key = sweep, series.point.adapter, series.point.protocol, series.point.policy
        points[key].append(series.only(group.shared))
    checkpoints = {None if s.comet is None else sweep.comet for sweep, s in group.members}
    comet = checkpoints.pop() if len(checkpoints) == 1 else None
    frontiers = frontier.frontiers(list(points.values()), latency, comet is not None)
    curves = tuple(
        Curve(key[0], tuple(series), found)
        for (key, series), found in zip(points.items(), frontiers, strict=True)
    )
    left_out = len({case.id for case in group.seen - group.shared})
    return Comparison(curves[0].series[0].language, curves, latency, str(comet or "chrF"), left_out)
