"""The page. Its templates escape all text."""

import base64
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import jinja2

from earvox.languages import language_name
from earvox.metrics import frontier
from earvox.metrics.comparison import Comparison, Curve
from earvox.metrics.scores import Row
from earvox.metrics.sweep import Sweep
from earvox.report import labels, plots, timelines
from earvox.report.labels import Look


@dataclass(frozen=True)
class Panel:
    comparison: Comparison
    name: str  # the language's code, numbered if it has several panels
    title: str
    alone: bool  # no other panel has this language


def panels(comparisons: Sequence[Comparison]) -> list[Panel]:
    found = []
    for comparison in comparisons:
        code = comparison.language
        same = [other for other in comparisons if other.language == code]
        name, title = code, language_name(code)
        if len(same) > 1:
            number = same.index(comparison) + 1
            name, title = f"{name}-{number}", f"{title}, set {number}"
        found.append(Panel(comparison, name, title, len(same) == 1))
    return found


def render(
    sweeps: Mapping[Sweep, Sequence[Row]],
    shown: Sequence[Panel],
    looks: Mapping[Curve, Look],
    budget_seconds: float,
) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("earvox.report", "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"data_uri": _data_uri, "language": language_name}
    uris = [sweep.folder.uri for sweep in sweeps]
    adapters = {series.point.adapter for sweep in sweeps for series in sweep.series}
    return environment.get_template("report.html.jinja").render(
        sweeps=sweeps,
        names={sweep: labels.short_name(sweep.folder.uri, uris) for sweep in sweeps},
        adapters={adapter: labels.short_name(adapter, adapters) for adapter in adapters},
        panels=shown,
        looks=looks,
        budget=budget_seconds,
        latency=shown[0].comparison.latency.upper(),
        resamples=frontier.RESAMPLES,
        labels=labels,
        plots=plots,
        timelines=timelines,
    )


def _data_uri(svg: bytes) -> str:
    return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"
