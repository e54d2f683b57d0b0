import pytest

from earvox.records import AudioSource, Chain, OperatingPoint, Rollout, Step, Utterance
from earvox.training.selection import select

UTTERANCE = Utterance("u", AudioSource(""))
RIGHT = ["Heute wird", "", " der Lehrer", " kommen."]
LATE = ["", "", "", "Heute wird der Lehrer kommen."]
WRONG = ["Morgen muss", " die", " Ärztin", " gehen."]


def steps(texts):
    return tuple(Step(2.0 * n, text) for n, text in enumerate(texts, start=1))


def choose(protocol="multi-turn", **candidates):
    """Each candidate has its texts at thresholds 0 and 4, and offline."""
    points = [("confidence", 0.0), ("confidence", 4.0), ("offline", None)]
    rollouts = [
        Rollout(UTTERANCE, "de", steps(texts), OperatingPoint(name, protocol, *point), ())
        for name, outputs in candidates.items()
        for point, texts in zip(points, outputs, strict=True)
    ]
    return select(rollouts, [Chain(UTTERANCE, "de", steps(RIGHT), 0.0)])


def test_the_gate_comes_before_the_ranks():
    found = choose(a=(RIGHT, RIGHT, WRONG), b=(WRONG, LATE, LATE))
    assert found.chosen.adapter == "b" and list(found.mean_ranks) == ["b"]
    assert found.reason.startswith("1 of 2 candidates")
    assert found.chosen.recommended().threshold == 4


def test_the_lowest_mean_rank_wins_and_a_failed_gate_is_said():
    found = choose(a=(RIGHT, LATE, WRONG), b=(LATE, LATE, WRONG), c=(WRONG, WRONG, WRONG))
    assert found.chosen.adapter == "a" and found.reason.startswith("No candidate")
    a, b, c = (candidate.criteria for candidate in found.candidates)
    assert [x["wait_balanced_accuracy"] for x in (a, b, c)] == [1, 0.5, 0.5]
    assert (a["productive_partial_chrf"], b["productive_partial_chrf"]) == (pytest.approx(100), 0)
    assert found.chosen.recommended().threshold == 0


def test_single_turn_has_two_criteria_and_the_later_of_equals_wins():
    found = choose("single-turn", a=(RIGHT, LATE, LATE), b=(RIGHT, LATE, LATE))
    assert list(found.chosen.criteria) == ["mean_chrf", "attainable_chrf"]
    assert found.chosen.adapter == "b"
