"""Which value to choose for a latency budget."""

from dataclasses import dataclass

from earvox.metrics.comparison import Comparison, Curve
from earvox.records import OperatingPoint
from earvox.report import labels


@dataclass(frozen=True)
class Answer:
    """A curve's best point within the budget or, if none `fits`, its fastest."""

    target_language: str
    curve: str
    budget_seconds: float
    fits: bool
    point: OperatingPoint
    latency: str
    latency_seconds: float
    quality: str
    score: float
    caveat: str  # what the score is, if not simply of all utterances against their references

    def __str__(self) -> str:
        choice = labels.setting(self.point) if self.point.value is not None else "it"
        verdict = f"within {self.budget_seconds:g} s,"
        if not self.fits:
            verdict = f"nothing {verdict[:-1]};"
            choice = choice if self.point.value is None else f"the fastest, {choice},"
        return (
            f"{self.target_language}, {self.curve}: {verdict} {choice} gives {self.quality}"
            f" {labels.score(self.score, self.quality)} at {self.latency.upper()}"
            f" {self.latency_seconds:.2f} s" + (f" ({self.caveat})" if self.caveat else "")
        )


def answer(
    comparison: Comparison, curve: Curve, label: str, budget_seconds: float, partial: bool = False
) -> Answer:
    """`partial` says that other curves of this language were measured on other cases."""
    frontier = curve.frontier
    attaining = frontier.attaining(budget_seconds)
    point = frontier.best_points()[0] if attaining is None else attaining
    scope = f"on {len(comparison.cases):,} utterances" if partial or comparison.left_out else ""
    return Answer(
        comparison.language,
        label,
        budget_seconds,
        attaining is not None,
        curve.series[point].point,
        comparison.latency,
        float(frontier.latency[0, point]),
        comparison.quality,
        float(frontier.quality[0, point]),
        ", ".join(filter(None, [scope, labels.stand_in(comparison)])),
    )
