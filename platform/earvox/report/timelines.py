"""A few utterances, with what several operating points wrote at each boundary."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from earvox import traces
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
    found = {sweep: _rollouts(sweep, comparison.language, ids) for sweep in sweeps}
    shown = [(curve, point) for curve in comparison.curves for point in _spread(curve)]
    return [
        Timeline(
            first.cases[row],
            first.texts[row][0],
            [Lane(curve, p, _texts(found[curve.sweep][name, p])) for curve, p in shown],
        )
        for row, name in zip(rows, ids, strict=True)
    ]


def _spread(curve: Curve) -> list[OperatingPoint]:
    order = np.argsort(curve.frontier.latency[0], kind="stable")
    return [curve.series[i].point for i in dict.fromkeys(order[[0, len(order) // 2, -1]])]


def _rollouts(
    sweep: Sweep, language: str, ids: list[str]
) -> dict[tuple[str, OperatingPoint], Rollout]:
    wanted = pc.field("id").isin(ids) & (pc.field("target_language") == language)
    found = (r for table in sweep.folder.tables() for r in traces.rollouts(table.filter(wanted)))
    return {(rollout.utterance.id, rollout.point): rollout for rollout in found}


def _texts(rollout: Rollout) -> dict[float, str]:
    texts: dict[float, str] = {}
    for step in rollout.steps:  # Audio that ends with a full block has two steps at one time.
        time = round(step.end_seconds - rollout.speech_start_seconds, 2)
        texts[time] = texts.get(time, "") + step.text
    return texts
