"""A few utterances, with what several operating points wrote at each boundary."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from earvox import traces
from earvox.languages import UNSPACED
from earvox.metrics import longform
from earvox.metrics.comparison import Comparison, Curve
from earvox.metrics.series import Case
from earvox.metrics.sweep import Sweep
from earvox.records import OperatingPoint, Rollout

MAX_BOUNDARIES = 30
_LENGTH_QUANTILES = (0.5, 0.15, 0.85)


@dataclass(frozen=True)
class Lane:
    curve: Curve
    point: OperatingPoint
    texts: dict[float, str]  # by seconds from the start of speech


@dataclass(frozen=True)
class Timeline:
    case: Case
    transcript: str | None
    lanes: list[Lane]

    @property
    def times(self) -> list[float]:
        return sorted({time for lane in self.lanes for time in lane.texts})


def timelines(comparison: Comparison) -> list[Timeline]:
    """A typical, a short and a long utterance, at each curve's fastest, middle and slowest."""
    first = comparison.curves[0].series[0]
    by_length = np.argsort(first["duration"], kind="stable")
    rows = dict.fromkeys(by_length[int(q * len(by_length))] for q in _LENGTH_QUANTILES)
    ids = [first.cases[row].id for row in rows]
    sweeps = {curve.sweep for curve in comparison.curves}
    found = {sweep: _written(sweep, comparison.language, ids) for sweep in sweeps}
    shown = [(curve, point) for curve in comparison.curves for point in _spread(curve)]
    return [
        Timeline(
            first.cases[row],
            first.texts[row][0],
            [Lane(curve, p, found[curve.sweep][name, p]) for curve, p in shown],
        )
        for row, name in zip(rows, ids, strict=True)
    ]


def _spread(curve: Curve) -> list[OperatingPoint]:
    order = np.argsort(curve.frontier.latency[0], kind="stable")
    return [curve.series[i].point for i in dict.fromkeys(order[[0, len(order) // 2, -1]])]


def _written(
    sweep: Sweep, language: str, ids: list[str]
) -> dict[tuple[str, OperatingPoint], dict[float, str]]:
    """The text at each time, by case and operating point."""
    talks = [name.rpartition("#")[0] for name in ids]
    wanted = pc.field("id").isin(ids + talks) & (pc.field("target_language") == language)
    rollouts = (r for table in sweep.folder.tables() for r in traces.rollouts(table.filter(wanted)))
    found: dict[tuple[str, OperatingPoint], dict[float, str]] = defaultdict(dict)
    for rollout in rollouts:
        for name, seconds, text in _pieces(rollout):  # Several may share a time.
            texts, time = found[name, rollout.point], round(seconds, 2)
            texts[time] = texts.get(time, "") + text
    return found


def _pieces(rollout: Rollout) -> Iterator[tuple[str, float, str]]:
    if longform.has_sentences(rollout):
        space = "" if rollout.target_language in UNSPACED else " "
        for one in longform.sentences(rollout):
            yield from ((one.id, t, space + u) for t, u in zip(one.heard, one.units, strict=True))
    else:
        name, start = rollout.utterance.id, rollout.speech_start_seconds
        yield from ((name, step.end_seconds - start, step.text) for step in rollout.steps)
