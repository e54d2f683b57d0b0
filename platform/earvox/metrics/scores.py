"""scores.csv: one row for each language and operating point."""

import csv
import io
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import numpy as np

from earvox import storage
from earvox.metrics import longform, quality
from earvox.metrics.calibration import Calibration
from earvox.metrics.latency import MEASURES
from earvox.metrics.quality import Array
from earvox.metrics.series import Series
from earvox.metrics.sweep import Sweep, load
from earvox.runs.folder import RunFolder

FILE = "scores.csv"
Row = dict[str, Any]
_FORMULA_STARTS = ("=", "+", "-", "@")


def write_scores(folder: RunFolder) -> list[Row]:
    """Score a sweep's traces into its scores.csv. An empty cell is None in the rows returned."""
    found = rows(load(folder))
    write_csv(found, folder.path(FILE))
    return found


def rows(sweep: Sweep) -> list[Row]:
    return [_row(sweep, series) for series in sweep.series]


def _row(sweep: Sweep, series: Series) -> Row:
    point, empty = series.point, series["empty"] > 0
    return {
        "target_language": series.language,
        **asdict(point),
        "utterances": len(series.cases),
        "empty": int(empty.sum()),
        "chrf": float(quality.chrf(series.chrf.sum(0))),
        "bleu": quality.bleu(series.bleu.sum(0)),
        "comet": None if series.comet is None else _mean(series.comet),
        **{_column(name): _mean(series[name]) for name in MEASURES},
        "yaal_utterances": int(np.isfinite(series["yaal"]).sum()),
        **{_column(name, "_ca"): _mean(series[f"{name}_ca"]) for name in MEASURES},
        # YAAL skips an empty output anyway.
        **{_column(n, "_nonempty"): _mean(series[n][~empty]) for n in MEASURES if n != "yaal"},
        **{
            _column(name, variant): _mean(series[name + variant])
            for variant in ("", "_ca")
            for name in longform.MEASURES
        },
        "real_time_factor": float(series["compute"].sum() / max(series["duration"].sum(), 1e-9)),
        "units_before_speech": _mean(series["before_speech"]),
        "before_speech_share": float(np.mean(series["before_speech"] > 0)),
        **_calibration(sweep.calibrations.get((series.language, point.adapter, point.protocol))),
        "reference_kind": series.reference_kind,
        "own_offline_references": series.stand_ins,
        "comet_model": sweep.comet.model if sweep.comet and series.comet is not None else None,
        "signature": sweep.signature(series),
    }


def _column(measure: str, variant: str = "") -> str:
    return measure + variant + ("" if measure == "ap" else "_seconds")


def _mean(values: Array) -> float | None:
    defined = values[np.isfinite(values)]
    return float(defined.mean()) if len(defined) else None


def _calibration(found: Calibration | None) -> Row:
    overall, early = (found.overall, found.early) if found else (None, None)
    return {
        "calibration_error": overall and overall.error,
        "calibration_error_early": early and early.error,
        "brier": overall and overall.brier,
        "brier_early": early and early.brier,
    }


def write_csv(table: Sequence[Row], uri: str) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(table[0])
    writer.writerows(map(_cell, row.values()) for row in table)
    storage.write(uri, text.getvalue().encode(errors="backslashreplace"))


def _cell(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.10g}"
    # A spreadsheet would run such text as a formula.
    formula = isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS)
    return f"'{value}" if formula else value
