"""The files of a report."""

import math
from collections.abc import Mapping, Sequence

from earvox import storage, uris
from earvox.errors import UserError
from earvox.metrics import scores, sweep
from earvox.metrics.comparison import compare
from earvox.report import labels, plots, rendering
from earvox.report.answers import Answer, answer
from earvox.runs.folder import RunFolder


def write_report(
    folders: Sequence[RunFolder],
    out: RunFolder,
    *,
    latency: str = "laal",
    budget_seconds: float = 2.0,
) -> list[Answer]:
    """Write the page, the scores and each frontier's plot. Returns every curve's answer."""
    _check(folders, latency, budget_seconds)
    stem = _stem(folders, out)
    sweeps = [sweep.load(folder) for folder in _distinct(folders)]
    rows = {one: scores.rows(one) for one in sweeps}
    comparisons = compare(sweeps, latency)
    panels, looks = rendering.panels(comparisons), labels.looks(comparisons)
    page = rendering.render(rows, panels, looks, budget_seconds)
    try:
        storage.write(page_uri(folders, out), page.encode(errors="replace"))
        scores.write_csv(_combined(rows), stem + scores.FILE)
        for panel in panels:
            for kind in ("svg", "png"):
                plots.save_frontier(panel.comparison, f"{stem}frontier-{panel.name}.{kind}", looks)
    except OSError as error:
        cause = error.strerror or error
        raise UserError(f"cannot write to {out.uri} ({cause}); change --out") from error
    return [
        answer(panel.comparison, curve, looks[curve].label, budget_seconds, not panel.alone)
        for panel in panels
        for curve in panel.comparison.curves
    ]


def page_uri(folders: Sequence[RunFolder], out: RunFolder) -> str:
    return f"{_stem(folders, out)}report.html"


def _check(folders: Sequence[RunFolder], latency: str, budget_seconds: float) -> None:
    if latency not in ("laal", "al"):
        raise UserError(f"a frontier's latency cannot be {latency!r}; choose laal or al")
    if not 0 <= budget_seconds < math.inf:
        raise UserError(f"the budget cannot be {budget_seconds}; give seconds, as in --budget 2")
    if not folders:
        raise UserError("there is no sweep to report on; give the --out folder of `earvox sweep`")
    for folder in folders:
        sweep.check(folder)


def _distinct(folders: Sequence[RunFolder]) -> list[RunFolder]:
    return list({uris.real(folder.uri): folder for folder in folders}.values())


def _stem(folders: Sequence[RunFolder], out: RunFolder) -> str:
    """In a sweep's folder, the plain names belong to the report on that sweep alone."""
    is_sweep = (out.record() or {}).get("command") == "sweep"
    taken = is_sweep and len(_distinct([*folders, out])) > 1
    return f"{out.uri}/{'combined-' if taken else ''}"


def _combined(rows: Mapping[sweep.Sweep, list[scores.Row]]) -> list[scores.Row]:
    return [
        row | {"sweep": one.folder.uri} if len(rows) > 1 else row
        for one, own in rows.items()
        for row in own
    ]
