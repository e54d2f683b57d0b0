"""How curves, values and scores are named for a reader."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from earvox.errors import printable
from earvox.metrics.comparison import Comparison, Curve
from earvox.records import OperatingPoint

# Okabe and Ito's colours, without yellow. A shape tells curves apart as well.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
_MARKERS = (("o", "●"), ("s", "■"), ("^", "▲"), ("D", "◆"), ("v", "▼"))


@dataclass(frozen=True)
class Look:
    label: str
    colour: str
    marker: str  # matplotlib's name for the shape
    glyph: str  # the same shape as text


def short_name(path: str, others: Collection[str]) -> str:
    """The shortest end of `path` that tells it from the others, and is more than `adapter`."""
    parts = path.split("/")
    ends = ("/".join(parts[-count:]) for count in range(1 + (parts[-1] == "adapter"), len(parts)))
    rivals = [f"/{other}" for other in others if other != path]
    return next((end for end in ends if not any(r.endswith(f"/{end}") for r in rivals)), path)


def looks(comparisons: Sequence[Comparison]) -> dict[Curve, Look]:
    """A curve looks the same in every language. Its label has only what sets it apart."""
    parts = {curve: _parts(curve) for comparison in comparisons for curve in comparison.curves}
    distinct = list(dict.fromkeys(parts.values()))
    names = {
        column: {own[column] for own in distinct}
        for column in range(3)
        if len({own[: column + 1] for own in distinct}) > len({own[:column] for own in distinct})
    }

    def look(own: tuple[str, ...]) -> Look:
        named = [short_name(own[column], others) for column, others in names.items()]
        place = distinct.index(own)
        colour, marker = _COLOURS[place % len(_COLOURS)], _MARKERS[place % len(_MARKERS)]
        return Look(printable(" · ".join([*named, own[-1]])), colour, *marker)

    return {curve: look(own) for curve, own in parts.items()}


def _parts(curve: Curve) -> tuple[str, ...]:
    point = curve.series[0].point
    return curve.sweep.folder.uri, point.adapter, point.protocol, point.policy


def setting(point: OperatingPoint) -> str:
    if point.value is None:
        return "no setting"
    return (
        f"{'threshold' if point.policy in ('confidence', 'learned') else 'value'} {point.value:g}"
    )


def score(value: float, quality: str, sign: str = "") -> str:
    return f"{value:{sign}.{1 if quality == 'chrF' else 3}f}"


def stand_in(comparison: Comparison) -> str:
    """What must be said wherever its quality is shown; nothing if all references are a corpus's."""
    count, total = sum(case.stand_in for case in comparison.cases), len(comparison.cases)
    share = f" for {count:,} of {total:,} utterances" if count < total else ""
    return f"against the model's own offline translation{share}" if count else ""
