"""A sweep's folder, measured."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import numpy as np
from tqdm import tqdm

from earvox import storage, uris
from earvox.errors import UserError
from earvox.metrics import calibration, comet_scores, quality
from earvox.metrics.calibration import Calibration
from earvox.metrics.comet_scores import CometScores
from earvox.metrics.latency import unit_name
from earvox.metrics.series import Series, measure
from earvox.policies import Learned
from earvox.runs.folder import RunFolder
from earvox.runs.shard import read_rows

USUAL_COMET = "wmt22-comet-da"
_VERSION = version("earvox")


@dataclass(frozen=True)
class CometCheckpoint:
    model: str
    revision: str

    def __str__(self) -> str:
        name = uris.name(self.model)
        return "COMET" if name == USUAL_COMET else f"COMET ({name})"


@dataclass(frozen=True, eq=False)
class Sweep:
    folder: RunFolder
    record: Mapping[str, Any]
    series: tuple[Series, ...]
    calibrations: Mapping[tuple[str, ...], Calibration]  # by language, adapter and protocol
    comet: CometCheckpoint | None

    def conditions(self) -> dict[str, str]:
        """What all its scores depend on."""
        settings = self.record.get("settings", {})
        lead_in = settings.get("lead_in") or 0
        noise = {"noise": settings.get("noise") or "generated", "seed": settings.get("seed")}
        found = {
            "model": settings.get("model"),
            "revision": self.record.get("model_revision"),
            "block": settings.get("block_seconds"),
            "tail": "merged" if settings.get("merge_tail") else "live",
            "lead-in": lead_in,
            **(noise if lead_in else {}),
            "vad": {0: "off", 1: "on"}.get(self.series[0]["vad"].mean(), "talks-only"),
        }
        return {k: f"{v:g}" if isinstance(v, float) else str(v) for k, v in found.items()}

    def signature(self, series: Series) -> str:
        point = series.point
        digest = self.record.get("adapter_revisions", {}).get(point.adapter)
        waiting = self.record.get("wait_policy_revision")
        fields = self.conditions() | {
            "adapter": f"{point.adapter}@{digest}" if digest else point.adapter,
            "protocol": point.protocol,
            "policy": f"{point.policy}@{waiting}" if point.policy == Learned.name else point.policy,
            "unit": unit_name(series.language),
            "reference": series.reference_kind,
            "empty": "source-end",
            "ca": "paced" if self.record.get("settings", {}).get("paced") else "listener",
            **{name: f"[{text}]" for name, text in quality.signatures(series.language).items()},
        }
        if self.comet and series.comet is not None:
            fields["comet"] = f"{self.comet.model}@{self.comet.revision}"
        return "|".join(f"{k}:{v}" for k, v in (fields | {"earvox": _VERSION}).items())


def check(folder: RunFolder) -> dict[str, Any]:
    """The folder's run.json, if it is a sweep's."""
    record = folder.record()
    if record is None:
        raise UserError(f"{folder.uri} holds no run.json; give the --out folder of `earvox sweep`")
    if record.get("command") != "sweep":
        raise UserError(
            f"{folder.uri} was written by `earvox {record.get('command')}`;"
            " give the --out folder of `earvox sweep`"
        )
    return record


def load(folder: RunFolder) -> Sweep:
    record = check(folder)
    files = ((uri, storage.info(uri)) for uri in folder.shards())
    series = _measured(tuple((uri, info.size, info.mtime_ns) for uri, info in files))
    if not series:
        raise UserError(f"{folder.uri} has no traces yet; let `earvox sweep` finish there first")
    checkpoint = None
    if scores := comet_scores.read(folder):
        checkpoint = CometCheckpoint(scores.model, scores.revision)
        series = tuple(_with_comet(one, scores) for one in series)
    return Sweep(folder, record, series, calibration.read(folder), checkpoint)


@lru_cache(maxsize=1)
def _measured(files: tuple[tuple[str, int, int], ...]) -> tuple[Series, ...]:
    """Kept while the files stay the same, because a sweep is scored and then reported."""
    progress = tqdm(files, "Scoring", unit=" files", delay=2, leave=False, disable=None)
    return tuple(measure(read_rows(uri) for uri, _, _ in progress))


def _with_comet(series: Series, scores: CometScores) -> Series:
    found = [
        scores.get(source, output, case.reference)
        for (source, output), case in zip(series.texts, series.cases, strict=True)
    ]
    return series if None in found else replace(series, comet=np.array(found))
