"""Quality against latency: attainable quality, its area, and paired bootstrap intervals."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from earvox.metrics import quality
from earvox.metrics.quality import Array
from earvox.metrics.series import Series

RESAMPLES = 1000
CONFIDENCE = 0.95
_AT_ONCE = 50  # resamples, so that memory does not grow with their number


@dataclass(frozen=True, eq=False)
class Frontier:
    """A curve's points in columns. Row 0 is what was measured; each other row is a resample."""

    latency: Array
    quality: Array

    @property
    def has_range(self) -> bool:
        return bool(np.ptp(self.latency[0]) > 1e-9)

    def best_points(self) -> list[int]:
        """Fastest first, the points that are better than every faster one."""
        best: list[int] = []
        for point in np.lexsort((-self.quality[0], self.latency[0])):
            if not best or self.quality[0, point] > self.quality[0, best[-1]]:
                best.append(int(point))
        return best

    def attaining(self, budget_seconds: float) -> int | None:
        """The point with the best quality at or under the budget."""
        within = [p for p in self.best_points() if self.latency[0, p] <= budget_seconds]
        return within[-1] if within else None

    def area(self, span: "Span") -> Array:
        """Mean attainable quality over the span; NaN if it is empty or starts before any point."""
        order = np.argsort(self.latency, axis=1)
        latency = np.take_along_axis(self.latency, order, 1)
        best = np.maximum.accumulate(np.take_along_axis(self.quality, order, 1), axis=1)
        low, high = span.low[:, None], span.high[:, None]
        widths = np.diff(np.clip(latency, low, high), append=high)
        defined = (span.low < span.high) & (latency[:, 0] <= span.low)
        return (best * widths).sum(1) / np.where(defined, span.high - span.low, np.nan)


@dataclass(frozen=True, eq=False)
class Span:
    """An interval of latency, with a row for each of a frontier's."""

    low: Array
    high: Array


@dataclass(frozen=True)
class Estimate:
    value: float
    interval: tuple[float, float] | None


def shared_span(frontiers: Sequence[Frontier]) -> Span | None:
    """The latencies that all curves cover. A curve of one point has no range, and so no say."""
    ranges = [frontier.latency for frontier in frontiers if frontier.has_range]
    if not ranges:
        return None
    span = Span(np.max([r.min(1) for r in ranges], 0), np.min([r.max(1) for r in ranges], 0))
    return span if span.low[0] < span.high[0] else None


def estimate(rows: Array, utterances: int) -> Estimate | None:
    """Row 0, with the percentile interval of the others unless too many of them are undefined."""
    if np.isnan(rows[0]):
        return None
    resamples = rows[1:][~np.isnan(rows[1:])]
    if utterances < 2 or len(resamples) < CONFIDENCE * (len(rows) - 1):
        return Estimate(float(rows[0]), None)
    low, high = np.quantile(resamples, [(1 - CONFIDENCE) / 2, (1 + CONFIDENCE) / 2])
    return Estimate(float(rows[0]), (float(low), float(high)))


def frontiers(
    curves: Sequence[Sequence[Series]], latency: str = "laal", comet: bool = False
) -> list[Frontier]:
    """Resample all curves with the same draws of utterances, which pairs their differences."""
    points = [series for curve in curves for series in curve]
    if any(series.cases != points[0].cases for series in points):
        raise ValueError("only series of the same cases can be compared")
    columns = [np.column_stack([s[latency], s.comet if comet else s.chrf]) for s in points]  # type: ignore[list-item]
    totals = _resampled_totals(np.hstack(columns)).reshape(RESAMPLES + 1, len(points), -1)
    means = totals / len(points[0].cases)
    qualities = means[..., 1] if comet else quality.chrf(totals[..., 1:])
    cuts = np.cumsum([len(curve) for curve in curves])[:-1]
    # Rounded, or a mean of exactly 2 s could miss a budget of 2 s.
    latencies = means[..., 0].round(9)
    return list(map(Frontier, np.hsplit(latencies, cuts), np.hsplit(qualities, cuts)))


def _resampled_totals(rows: Array) -> Array:
    random, count = np.random.default_rng(0), len(rows)
    draws = (
        random.multinomial(count, np.full(count, 1 / count), _AT_ONCE).astype(float)
        for _ in range(RESAMPLES // _AT_ONCE)
    )
    return np.vstack([rows.sum(0), *(weights @ rows for weights in draws)])
