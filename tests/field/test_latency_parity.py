import json
import os
from dataclasses import replace
from statistics import fmean

import pytest

from earvox import exports
from earvox.metrics import latency
from earvox.metrics.scores import write_scores
from earvox.metrics.series import case_of
from support import require


@pytest.mark.parametrize("language", ["de", "zh", "th"])
def test_scores_equal_the_tools(language, random_rollouts, write_sweep, check_parity, tmp_path):
    rollouts = random_rollouts(language, 200)
    assert any(not r.text for r in rollouts)
    assert any(
        r.steps[0].text and r.steps[0].end_seconds < r.speech_start_seconds for r in rollouts
    )
    # With no empty output, the plain and computation-aware columns are the tools' figures too.
    point = replace(rollouts[0].point, value=3.0)
    written = [replace(r, point=point) for r in random_rollouts(language, 200, seed=1) if r.text]
    folder = write_sweep(tmp_path / "sweep", rollouts + written)
    write_scores(folder)
    assert check_parity(folder.uri) == 2 * (9 + 10)


@pytest.mark.parametrize("language", ["de", "zh"])
def test_each_utterance_equals_the_tools(language, random_rollouts):
    """Errors of opposite sign could cancel in a mean."""
    require("simuleval")
    require("omnisteval")
    from omnisteval import scoring
    from omnisteval.data import Instance
    from simuleval.evaluator.instance import LogInstance
    from simuleval.evaluator.scorers import get_scorer_class

    unit = latency.unit_name(language)
    for rollout in filter(lambda r: r.text, random_rollouts(language, 1000, seed=2)):
        line = exports.instance(0, rollout, "live")
        log = {0: LogInstance(json.dumps(line), unit)}
        times = {"emission_cu": line["delays"], "emission_ca": line["elapsed"]}
        segment = [Instance.from_dict(line | times, unit)]
        for aware in (False, True):
            compute = rollout.compute_seconds if aware else None
            ours = latency.latencies(
                rollout, line["reference"], rollout.speech_start_seconds, compute
            )
            theirs = [("yaal", scoring.YAALScorer(aware, is_longform=False)(segment))]
            for name in ("AL", "LAAL", "DAL", "AP"):
                theirs.append((name.lower(), getattr(scoring, f"{name}Scorer")(aware)(segment)))
            for name in ("AL", "LAAL", "DAL", "AP", *["ATD"] * (not aware)):
                theirs.append((name.lower(), get_scorer_class("latency", name)(aware)(log)))
            for name, value in theirs:
                expected = float("nan") if ours[name] is None else ours[name]
                scaled = value if name == "ap" else value / 1000
                assert scaled == pytest.approx(expected, abs=1e-7, nan_ok=True), (name, line)


def test_aware_atd_equals_simulevals_where_waits_cost_nothing(
    random_rollouts, write_sweep, simuleval_latencies, tmp_path
):
    """SimulEval charges a wait's computation to the next word; a listener has it behind them."""

    def free_waits(r):
        pairs = zip(r.steps, r.compute_seconds, strict=True)
        return replace(r, compute_seconds=tuple(c * bool(step.text) for step, c in pairs))

    rollouts = [free_waits(r) for r in random_rollouts("de", 200) if not r.speech_start_seconds]
    folder = write_sweep(tmp_path / "sweep", rollouts)
    [export] = exports.export(folder, "simuleval", str(tmp_path / "out"), "cumulative")
    ours = fmean(
        latency.latencies(r, case_of(r).reference, 0, r.compute_seconds)["atd"]
        for r in rollouts
        if r.text
    )
    assert simuleval_latencies(export)["atd", True] == pytest.approx(1000 * ours, abs=6e-4)


@pytest.mark.skipif("EARVOX_SWEEP" not in os.environ, reason="set EARVOX_SWEEP to a sweep's folder")
def test_a_sweep_of_your_own(check_parity):
    assert check_parity(os.environ["EARVOX_SWEEP"])
