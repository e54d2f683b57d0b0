"""Frontiers and reliability diagrams, drawn by matplotlib."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from earvox import storage
from earvox.errors import printable
from earvox.languages import language_name
from earvox.metrics.calibration import Calibration
from earvox.metrics.comparison import Comparison, Curve
from earvox.report import labels
from earvox.report.labels import Look

# Where the axes lie in a frontier's figure. The page draws the budget over them.
AXES = {"left": 0.15, "right": 0.98, "bottom": 0.14, "top": 0.97}
_CJK_FONTS = ("Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei")
_STYLE: Any = {
    "text.parse_math": False,  # A folder's name may hold dollar signs.
    "svg.fonttype": "none",  # Text stays text, in the viewer's fonts.
    "svg.hashsalt": "earvox",
    "font.size": 10.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.formatter.useoffset": False,
    "grid.color": "#e6e6e6",
    "legend.frameon": False,
}


@contextmanager
def _style() -> Iterator[None]:
    fonts = [name for name in _CJK_FONTS if name in font_manager.get_font_names()]
    with matplotlib.rc_context(_STYLE | {"font.family": ["sans-serif", *fonts]}):
        yield


def _render(figure: Figure, kind: str = "svg", **options: Any) -> bytes:
    file = io.BytesIO()
    with warnings.catch_warnings():
        if kind == "svg":
            warnings.filterwarnings("ignore", "Glyph .* missing")
            options["metadata"] = dict.fromkeys(["Date", "Creator", "Format", "Type"])
        figure.savefig(file, format=kind, dpi=200, **options)
    return file.getvalue()


def latency_limits(comparison: Comparison) -> tuple[float, float]:
    seconds = [0.0, *(float(x) for c in comparison.curves for x in c.frontier.latency[0])]
    margin = 0.06 * (max(seconds) - min(seconds)) or 1
    return min(seconds) - (margin if min(seconds) < 0 else 0), max(seconds) + margin


def frontier_svg(comparison: Comparison, looks: Mapping[Curve, Look]) -> bytes:
    """For the page, which sets title and legend as text that wraps."""
    with _style():
        return _render(_frontier(comparison, looks).figure)  # type: ignore[arg-type]


def save_frontier(
    comparison: Comparison, uri: str, looks: Mapping[Curve, Look] | None = None
) -> None:
    """Save the plot with title and legend, as SVG, PNG or PDF by the name's ending."""
    looks = looks or labels.looks([comparison])
    with _style():
        axes = _frontier(comparison, looks)
        title = f"Into {language_name(comparison.language)}, {len(comparison.cases):,} utterances"
        lines = [title, *textwrap.wrap(labels.stand_in(comparison), 50)]
        axes.set_title("\n".join(lines), fontsize=10.5)
        points = [line for line in axes.lines if line.get_marker() != "None"]
        names = [textwrap.fill(looks[curve].label, 60) for curve in comparison.curves]
        axes.legend(points, names, loc="upper left", bbox_to_anchor=(-0.05, -0.18), fontsize=9.5)
        kind = uri.rpartition(".")[2].lower()
        storage.write(uri, _render(axes.figure, kind, bbox_inches="tight"))  # type: ignore[arg-type]


def _frontier(comparison: Comparison, looks: Mapping[Curve, Look]) -> Axes:
    axes = Figure(figsize=(4.8, 3.6)).subplots(gridspec_kw=AXES)
    limits = latency_limits(comparison)
    if span := comparison.span:
        axes.axvspan(span.low[0], span.high[0], color="black", alpha=0.06, linewidth=0)
    for curve in comparison.curves:
        _draw_curve(axes, curve, looks[curve], limits[1])
    latency = f"{comparison.latency.upper()} (seconds)"
    against = ", own offline reference" if labels.stand_in(comparison) else ""
    axes.set(xlim=limits, xlabel=latency, ylabel=printable(comparison.quality + against))
    return axes


def _draw_curve(axes: Axes, curve: Curve, look: Look, right: float) -> None:
    """Every point, and a staircase of the quality that can be attained."""
    latency, quality = curve.frontier.latency[0], curve.frontier.quality[0]
    if curve.frontier.has_range:
        best = curve.frontier.best_points()
        stairs = [*latency[best], right], [*quality[best], quality[best[-1]]]
        axes.step(*stairs, where="post", color=look.colour, linewidth=1.3, alpha=0.8)
    axes.plot(latency, quality, look.marker, color=look.colour, mec="white", mew=0.5, ms=6.5)


def reliability_svg(calibration: Calibration) -> bytes:
    with _style():
        figure = Figure(figsize=(3.4, 3.3))
        axes = figure.subplots(
            gridspec_kw={"left": 0.19, "right": 0.96, "bottom": 0.15, "top": 0.9}
        )
        axes.plot([0, 1], [0, 1], color="#888888", linewidth=1, linestyle=":")
        for name, found, colour, marker in (
            ("all", calibration.overall, "#0072b2", "o"),
            ("early", calibration.early, "#d55e00", "s"),
        ):
            if found:
                x, y = [b.probability for b in found.bins], [b.frequency for b in found.bins]
                sizes = [8 + 200 * b.positions / found.positions for b in found.bins]
                axes.plot(x, y, color=colour, linewidth=1, marker=marker, ms=3, label=name)
                axes.scatter(x, y, sizes, colour, marker=marker, alpha=0.7, clip_on=False)
        axes.set(xlim=(0, 1), ylim=(0, 1))
        axes.set(xlabel="Probability of writing on", ylabel="Share that wrote on")
        axes.legend(loc="lower center", bbox_to_anchor=(0.5, 0.98), ncols=2)
        return _render(figure)
