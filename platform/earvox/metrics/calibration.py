"""Whether the model's probability of writing on matches how often its chains write on."""

from dataclasses import dataclass

import numpy as np
import pyarrow.compute as pc

from earvox import storage
from earvox.metrics.quality import Array
from earvox.runs.folder import RunFolder
from earvox.runs.shard import read_rows

BINS = 10
_KEY = ("target_language", "adapter", "protocol")


@dataclass(frozen=True)
class Bin:
    positions: int
    probability: float  # the mean that the model gave
    frequency: float  # how often the chain went on


@dataclass(frozen=True)
class Reliability:
    bins: tuple[Bin, ...]  # those that hold a position
    positions: int
    error: float  # expected calibration error
    brier: float


@dataclass(frozen=True)
class Calibration:
    overall: Reliability | None
    early: Reliability | None


def reliability(probabilities: Array, labels: Array) -> Reliability | None:
    if not len(labels):
        return None
    places = np.minimum((probabilities * BINS).astype(int), BINS - 1)
    bins = tuple(
        Bin(int(inside.sum()), float(probabilities[inside].mean()), float(labels[inside].mean()))
        for inside in (places == place for place in np.unique(places))
    )
    error = sum(b.positions * abs(b.probability - b.frequency) for b in bins) / len(labels)
    return Reliability(bins, len(labels), error, float(np.mean((probabilities - labels) ** 2)))


def read(folder: RunFolder) -> dict[tuple[str, ...], Calibration]:
    """By language, adapter and protocol. A sweep without calibration.parquet has none."""
    uri = folder.path("calibration.parquet")
    if not storage.is_file(uri):
        return {}
    table = read_rows(uri).filter(pc.is_finite(pc.field("probability")))
    groups = table.group_by(_KEY, use_threads=False).aggregate(
        [(column, "list") for column in ("probability", "label", "early")]
    )
    return {tuple(row[name] for name in _KEY): _calibration(row) for row in groups.to_pylist()}


def _calibration(row: dict[str, list[float]]) -> Calibration:
    chances, labels = (np.array(row[name], float) for name in ("probability_list", "label_list"))
    early = np.array(row["early_list"], bool)
    return Calibration(reliability(chances, labels), reliability(chances[early], labels[early]))
