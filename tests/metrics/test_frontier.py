from dataclasses import replace

import numpy as np
import pytest

from earvox.metrics import scores
from earvox.metrics.comparison import compare
from earvox.metrics.frontier import Frontier, estimate, shared_span
from earvox.metrics.sweep import load
from metrics.sweeps import add_comet, curve, write_sweep


def frontier(*points):
    return Frontier(*np.array(points, float).T[:, None])


def compared(tmp_path, *sweeps):
    return compare([load(write_sweep(tmp_path / str(n), one)) for n, one in enumerate(sweeps)])


def test_attainable_quality_passes_over_worse_points():
    found = frontier((3, 40), (1, 20), (2, 50), (4, 60))
    assert [found.attaining(budget) for budget in (0.9, 1, 3.5, 4)] == [None, 1, 2, 3]


def test_area_is_the_mean_over_the_shared_interval():
    a, b = frontier((1, 20), (3, 50), (4, 40), (9, 60)), frontier((2, 30), (6, 70))
    early, late = frontier((1, 25)), frontier((8, 80))
    span = shared_span([a, b, early, late])
    assert (span.low[0], span.high[0]) == (2, 6)
    assert [one.area(span)[0] for one in (a, b, early)] == [42.5, 30, 25]
    assert np.isnan(late.area(span)[0])


def test_no_shared_interval():
    assert shared_span([frontier((1, 1), (2, 2)), frontier((2, 1), (4, 2))]) is None
    assert shared_span([frontier((1, 1)), frontier((3, 1), (3, 2))]) is None


def test_no_interval_from_too_few_resamples_or_utterances():
    rows = np.linspace(0, 1, 101)
    assert estimate(rows, 10).interval == pytest.approx((0.035, 0.975), abs=0.001)
    assert estimate(rows, 1).interval is None
    assert estimate(np.where(rows > 0.8, np.nan, rows), 10).interval is None


def test_intervals_are_paired_and_seeded(tmp_path):
    sweeps = curve([0, 1, 2]), curve([0, 1, 2]), curve([0, 1, 2], errors=0.9)
    (found,) = compared(tmp_path / "a", *sweeps)
    area = found.area(found.curves[0])
    assert area.interval[0] + 1 < area.value < area.interval[1] - 1
    twins, clear, _ = found.differences()
    assert twins.area.interval == pytest.approx((0, 0), abs=1e-9)
    assert clear.worse is found.curves[2] and clear.area.interval[0] > 0
    (again,) = compared(tmp_path / "b", *sweeps)
    assert again.area(again.curves[0]) == area


def test_points_are_the_scores(tmp_path):
    sweep = load(write_sweep(tmp_path, curve([0, 1])))
    found, rows = compare([sweep], "al")[0].curves[0].frontier, scores.rows(sweep)
    assert found.latency[0] == pytest.approx([row["al_seconds"] for row in rows])
    assert found.quality[0] == pytest.approx([row["chrf"] for row in rows])


def test_pairs_are_compared_though_a_third_curve_lies_apart(tmp_path):
    (found,) = compared(tmp_path, curve([0, 1]), curve([0, 1], seed=1), curve([2, 3]))
    assert found.span is found.area(found.curves[0]) is None
    assert len(list(found.differences())) == 1


def test_other_utterances_are_left_out_or_set_apart(tmp_path):
    (found,) = compared(tmp_path / "a", curve([0, 1]), curve([0, 1], utterances=19))
    assert (len(found.cases), found.left_out) == (19, 1)
    apart = compared(tmp_path / "b", curve([0, 1]), curve([0, 1], utterances=10))
    assert [len(one.cases) for one in apart] == [20, 10]


def test_other_kinds_of_reference_are_set_apart(tmp_path):
    own = [
        replace(
            r,
            utterance=replace(r.utterance, references={}),
            offline_text=r.utterance.references["de"],
        )
        for r in curve([0])
    ]
    assert len(compared(tmp_path, curve([0]), own)) == 2


def test_comet_only_where_one_checkpoint_scored_everything(tmp_path):
    rollouts = curve([0, 1])
    a, b, c = (write_sweep(tmp_path / name, rollouts) for name in "abc")
    add_comet(a, rollouts)
    add_comet(b, rollouts, "Unbabel/XCOMET-XL")
    found = [compare(list(map(load, group)))[0] for group in ([a], [b], [a, b], [a, c])]
    assert [one.quality for one in found] == ["COMET", "COMET (XCOMET-XL)", "chrF", "chrF"]
    assert found[0].curves[0].frontier.quality[0, 0] == pytest.approx(
        scores.rows(load(a))[0]["comet"]
    )
