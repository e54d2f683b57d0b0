import csv
from pathlib import Path

import pytest
import sacrebleu

from earvox import traces
from earvox.metrics.scores import write_scores
from earvox.runs.shard import Ledger, Shard
from metrics.sweeps import add_calibration, add_comet, curve, rollout, write_sweep


def saved(folder):
    with Path(folder.path("scores.csv")).open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize(
    ("language", "tokenizer", "output", "reference"),
    [
        ("de", "13a", "Das ist ein gutes Haus, oder?", "Das ist ein gutes Heim, oder?"),
        ("zh", "zh", "我们明天去 Berlin 开会。", "我们明天到Berlin开会。"),
        ("ja", "ja-mecab", "私たちは明日東京へ行きます。", "私たちは明日大阪へ行きます。"),
        ("ko", "ko-mecab", "우리는 내일 서울에 갑니다.", "우리는 내일 부산에 갑니다."),
        ("th", "char", "พรุ่งนี้เราจะไปกรุงเทพ", "พรุ่งนี้เราจะไปเชียงใหม่"),
    ],
)
def test_quality_is_sacrebleus(tmp_path, language, tokenizer, output, reference):
    outputs = [output, "", output[:3], reference]
    rollouts = [rollout(f"u{n}", [t], reference, language=language) for n, t in enumerate(outputs)]
    (row,) = write_scores(write_sweep(tmp_path, rollouts))
    references = [[reference] * 4]
    assert row["chrf"] == pytest.approx(sacrebleu.corpus_chrf(outputs, references).score)
    bleu = sacrebleu.corpus_bleu(outputs, references, tokenize=tokenizer)
    assert row["bleu"] == pytest.approx(bleu.score)
    assert f"tok:{tokenizer}" in row["signature"]


def test_columns_and_signature(tmp_path):
    one = rollout("u", ["a b", " c d", " e f"], "a b c d e f", -4.0, adapter="/runs/a/adapter")
    folder = write_sweep(tmp_path, [one], merge_tail=True)
    write_scores(folder)
    (row,) = saved(folder)
    contract = "target_language adapter protocol policy value utterances empty chrf bleu comet"
    assert list(row)[:12] == [*contract.split(), "al_seconds", "laal_seconds"]
    expected = {"value": "-4", "comet": "", "chrf": "100", "al_seconds": "1.6"}
    expected |= {"al_ca_seconds": "1.9", "atd_ca_seconds": "3.25", "real_time_factor": "0.15"}
    assert {name: row[name] for name in expected} == expected
    fields = "revision:abc123 adapter:/runs/a/adapter@d1g3st block:2 tail:merged vad:off unit:word"
    assert set(fields.split()) <= set(row["signature"].split("|"))


def test_empty_outputs_are_counted_both_ways(tmp_path):
    some = [rollout("u", ["a", " b"], "a b"), rollout("v", ["", "", ""], "a b")]
    none = [rollout(name, ["", ""], "a b", 9.0) for name in "uv"]
    first, second = write_scores(write_sweep(tmp_path, some + none))
    assert (first["empty"], first["al_seconds"], first["al_nonempty_seconds"]) == (1, 4, 2)
    assert (second["empty"], second["chrf"], second["bleu"], second["laal_seconds"]) == (2, 0, 0, 4)
    assert second["al_nonempty_seconds"] is second["yaal_seconds"] is None


def test_text_before_speech(tmp_path):
    texts = {"u": ["a b", " c", " d", ""], "v": ["", "", "a b c d", ""]}
    rollouts = [rollout(name, steps, "a b c d", start=5.0) for name, steps in texts.items()]
    (row,) = write_scores(write_sweep(tmp_path, rollouts, lead_in=5.0, seed=7))
    assert (row["units_before_speech"], row["before_speech_share"]) == (1.5, 0.5)
    assert "lead-in:5|noise:generated|seed:7" in row["signature"]


def test_stand_in_references_are_labelled(tmp_path):
    own = rollout("u", ["so ist es"], None, offline="so ist es")
    (row,) = write_scores(write_sweep(tmp_path / "own", [own]))
    assert (row["reference_kind"], row["chrf"]) == ("own-offline", 100)
    (row,) = write_scores(write_sweep(tmp_path / "mixed", [own, rollout("v", ["ja"], "nein")]))
    assert (row["reference_kind"], row["own_offline_references"]) == ("mixed", 1)
    assert "reference:mixed" in row["signature"]


def test_comet_needs_every_utterance_and_may_come_later(tmp_path):
    rollouts = [rollout(n, [n * size], "x", float(size)) for size in (10, 20) for n in "uv"]
    folder = write_sweep(tmp_path, rollouts)
    assert [row["comet"] for row in write_scores(folder)] == [None, None]
    add_comet(folder, rollouts[:3], "Unbabel/XCOMET-XL")
    whole, partial = write_scores(folder)
    assert (whole["comet"], whole["comet_model"]) == (0.1, "Unbabel/XCOMET-XL")
    assert partial["comet"] is None
    assert "XCOMET" in whole["signature"] and "XCOMET" not in partial["signature"]


def test_calibration(tmp_path):
    folder = write_sweep(tmp_path, curve([0], utterances=1))
    add_calibration(folder, [(1.0, True, False), (0.9, False, False), (0.2, True, True)])
    (row,) = write_scores(folder)
    assert row["calibration_error"] == pytest.approx((2 * 0.45 + 0.8) / 3)
    assert row["calibration_error_early"] == pytest.approx(0.8)
    assert row["brier"] == pytest.approx((0.81 + 0.64) / 3)


def test_a_name_is_no_formula(tmp_path):
    folder = write_sweep(tmp_path, [rollout("u", ["a"], "a", -1.5, adapter="=1+1")])
    assert write_scores(folder)[0]["adapter"] == "=1+1"
    assert (saved(folder)[0]["adapter"], saved(folder)[0]["value"]) == ("'=1+1", "-1.5")


def test_a_resumed_sweep_is_scored_again(tmp_path):
    folder = write_sweep(tmp_path, [rollout("u", ["a"], "a")])
    write_scores(folder)
    folder.add(Shard(traces.rollout_table([rollout("v", ["a"], "a")]), Ledger()))
    assert write_scores(folder)[0]["utterances"] == 2
