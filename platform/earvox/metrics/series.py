"""Each utterance's measures at one operating point, as arrays to average and to resample."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from earvox import traces
from earvox.metrics import latency, longform, quality
from earvox.metrics.quality import Array
from earvox.records import OperatingPoint, Rollout

_PLAIN = (*latency.MEASURES, *longform.MEASURES)
_AWARE = tuple(f"{name}_ca" for name in _PLAIN)
_NAMES = (*_PLAIN, *_AWARE, "empty", "before_speech", "compute", "duration", "vad")
_COLUMNS = {name: column for column, name in enumerate(_NAMES)}


class Case(NamedTuple):
    """What an output is judged against. Only scores of the same cases can be compared."""

    id: str
    reference: str
    stand_in: bool  # the reference is the model's own offline translation


@dataclass(frozen=True, eq=False)
class Series:
    language: str
    point: OperatingPoint
    cases: tuple[Case, ...]  # sorted; every array has a row for each
    texts: tuple[tuple[str | None, str], ...]  # the transcript and the output
    measures: Array  # _COLUMNS; NaN where one is undefined
    chrf: Array
    bleu: Array
    comet: Array | None = None

    def __getitem__(self, name: str) -> Array:
        return self.measures[:, _COLUMNS[name]]

    def only(self, cases: Collection[Case]) -> "Series":
        kept = [row for row, case in enumerate(self.cases) if case in cases]
        return replace(
            self,
            cases=tuple(self.cases[row] for row in kept),
            texts=tuple(self.texts[row] for row in kept),
            measures=self.measures[kept],
            chrf=self.chrf[kept],
            bleu=self.bleu[kept],
            comet=None if self.comet is None else self.comet[kept],
        )

    @property
    def stand_ins(self) -> int:
        return sum(case.stand_in for case in self.cases)

    @property
    def reference_kind(self) -> str:
        return {0: "corpus", len(self.cases): "own-offline"}.get(self.stand_ins, "mixed")


def case_of(rollout: Rollout) -> Case:
    reference = rollout.utterance.references.get(rollout.target_language) or ""
    if reference.strip():
        return Case(rollout.utterance.id, reference, False)
    return Case(rollout.utterance.id, rollout.offline_text or "", True)


class _Row(NamedTuple):
    case: Case
    texts: tuple[str | None, str]
    measures: Array
    chrf: Array
    bleu: Array


def measure(tables: Iterable[pa.Table]) -> list[Series]:
    """A series for each language and operating point in these tables of rollouts."""
    found: dict[tuple[str, OperatingPoint], dict[str, _Row]] = defaultdict(dict)
    for table in tables:
        # An utterance's rows lie in one table, and many of its operating points end in one text.
        # `shared` keeps one copy of equal values. Sorting lets each reference be cut up once.
        statistics, shared = cache(quality.statistics), cache(lambda value: value)
        ordered = table.sort_by([("id", "ascending"), ("target_language", "ascending")])
        for rollout in traces.rollouts(ordered):
            key = rollout.target_language, rollout.point
            for case, texts, measures in _judged(rollout):
                measures["empty"] = not texts[1].strip()
                values = np.array([measures.get(name) for name in _NAMES], float)
                counts = statistics(texts[1], case.reference, rollout.target_language)
                found[key][case.id] = _Row(shared(case), shared(texts), values, *counts)
    return sorted((_series(*key, rows) for key, rows in found.items()), key=_order)


def _judged(rollout: Rollout) -> Iterator[tuple[Case, tuple[str | None, str], dict[str, Any]]]:
    """The case, texts and measures of an utterance, or of each sentence of a talk."""
    start, computed = rollout.speech_start_seconds, rollout.compute_seconds
    early = "".join(step.text for step in rollout.steps if step.end_seconds <= start)
    common = {
        "before_speech": len(latency.latency_units(early, rollout.target_language)),
        "compute": sum(computed),
        "duration": rollout.duration_seconds,
        "vad": rollout.vad,
    }
    if not longform.has_sentences(rollout):
        case = case_of(rollout)
        both = (latency.latencies(rollout, case.reference, start, c) for c in (None, computed))
        yield case, (rollout.utterance.transcript, rollout.text), common | _named(*both)
        return
    spoken = sum(duration for _, duration in rollout.utterance.segments)
    for one in longform.sentences(rollout):
        shares = {name: common[name] * one.seconds / spoken for name in ("compute", "duration")}
        both = (one.latencies(aware=aware) for aware in (False, True))
        case = Case(one.id, one.reference, False)
        yield case, (one.transcript, one.text), common | shares | _named(*both)


def _named(plain: dict[str, Any], aware: dict[str, Any]) -> dict[str, Any]:
    return plain | {f"{name}_ca": value for name, value in aware.items()}


def _series(language: str, point: OperatingPoint, rows: dict[str, _Row]) -> Series:
    cases, texts, *arrays = zip(*(rows[name] for name in sorted(rows)), strict=True)
    return Series(language, point, cases, texts, *map(np.array, arrays))


def _order(series: Series) -> tuple[str, str, str, str, float]:
    point = series.point
    return series.language, point.adapter, point.protocol, point.policy, point.value or 0.0
