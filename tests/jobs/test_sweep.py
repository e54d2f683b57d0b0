"""The sweep as users run it."""

import csv
import shutil
import subprocess
import sys
from unittest.mock import patch

import pyarrow.parquet as pq
import pytest

from earvox import Translator, audio
from earvox.errors import UserError
from earvox.miniature.speech import write_corpus
from earvox.records import AudioSource, Step
from earvox.runs.identities import audio_identity
from support import ROOT, earvox, json_lines, miniature_adapter, refusal, require, rows, whole


def scores(folder):
    with (folder / "scores.csv").open(newline="") as file:
        return list(csv.DictReader(file))


def steps(folder):
    key = "id", "target_language", "adapter", "protocol", "policy", "value"
    return {
        tuple(row[name] for name in key): [Step(**s) for s in row["steps"]] for row in rows(folder)
    }


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    root = tmp_path_factory.mktemp("sweep")
    manifest = write_corpus(root / "corpus", 5, seed=70)
    (root / "corpus" / "mini-70-00004.wav").write_text("damaged")
    miniature_adapter(root / "adapter", base_model="miniature", protocol="multi-turn")
    command = [
        "sweep",
        manifest,
        "--adapter",
        f"base,{root / 'adapter'}",
        "--to",
        "de,zh",
        "--no-comet",
    ]
    command += ["--policy", "confidence,local-agreement=2,offline", "--values=-2,9,99"]
    job = [sys.executable, ROOT / "jobs" / "sweep.py", *command[1:], "--out", root / "out"]
    done = subprocess.run(job, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stderr
    return root, command, done


def test_a_sweep_writes_traces_scores_calibration_and_a_report(swept):
    out, stdout = swept[0] / "out", swept[2].stdout
    assert len(rows(out)) == 4 * 2 * 2 * 5 and len(scores(out)) == 2 * 2 * 5
    assert [r["id"] for r in json_lines(out / "rejected.jsonl")] == ["mini-70-00004"]
    for row in scores(out):
        assert row["utterances"] == "4" and row["signature"] and not row["comet"]
        assert row["protocol"] == ("single-turn" if row["adapter"] == "base" else "multi-turn")
        if (row["adapter"], row["policy"]) == ("base", "offline"):
            assert float(row["chrf"]) > 95
    calibration = pq.read_table(out / "calibration.parquet").to_pylist()
    assert len({(r["adapter"], r["target_language"], r["label"]) for r in calibration}) == 8
    assert "within 2 s" in stdout and str(out / "report.html") in stdout
    assert (out / "report.html").stat().st_size > 10_000


def test_traces_equal_the_library_and_the_translate_command(swept):
    root = swept[0]
    translators = {
        "base": Translator("miniature"),
        str(root / "adapter"): Translator(adapter=root / "adapter"),
    }
    found = steps(root / "out")
    for (name, to, adapter, _, policy, value), expected in found.items():
        samples = audio.load(AudioSource(str(root / "corpus" / f"{name}.wav")))
        assert whole(translators[adapter], samples, to, policy=policy, value=value) == expected
    options = ["--adapter", root / "adapter", "--to", "de", "--value", "9"]
    printed = earvox("translate", root / "corpus" / "mini-70-00001.wav", *options).stdout
    expected = found["mini-70-00001", "de", str(root / "adapter"), "multi-turn", "confidence", 9]
    assert printed == "".join(step.text for step in expected) + "\n"


def test_vllm_gives_the_same_traces_and_calibration(swept):
    require("vllm")
    root, command, _ = swept
    earvox(*command, "--engine", "vllm", "--out", root / "vllm")
    assert steps(root / "vllm") == steps(root / "out")
    ours, theirs = (
        pq.read_table(root / out / "calibration.parquet")["probability"].to_pylist()
        for out in ("out", "vllm")
    )
    assert theirs == pytest.approx(ours, abs=2e-3)


def test_the_same_command_resumes_and_another_is_refused(swept, capsys):
    root, command, _ = swept
    before = (root / "out" / "scores.csv").read_text()
    assert "Loading" not in earvox(*command, "--out", root / "out").stderr
    assert (root / "out" / "scores.csv").read_text() == before
    assert "--lead-in 0, not 5" in refusal(capsys, *command, "--lead-in", 5, "--out", root / "out")
    assert "output of sweep" in refusal(
        capsys, "synthesize", command[1], "--to", "de", "--out", root / "out"
    )


def test_a_lead_in_without_references(tmp_path):
    write_corpus(tmp_path / "audio", 3, seed=71).unlink()
    options = [
        "--model",
        "miniature",
        "--to",
        "de",
        "--policy",
        "confidence=0,offline",
        "--no-comet",
    ]
    earvox(
        "sweep",
        tmp_path / "audio",
        *options,
        "--lead-in",
        5,
        "--merge-tail",
        "--out",
        tmp_path / "out",
    )
    for row in rows(tmp_path / "out"):
        spoken = len(audio.load(AudioSource(**row["audio"]))) / audio.RATE
        assert row["speech_start_seconds"] == 5 and row["duration_seconds"] == pytest.approx(
            5 + spoken
        )
        assert row["offline_text"].endswith(".") and len(row["compute_seconds"]) == len(
            row["steps"]
        )
    eager, offline = scores(tmp_path / "out")
    assert eager["reference_kind"] == "own-offline"
    assert float(eager["before_speech_share"]) > 0 == float(offline["before_speech_share"])


def test_utterances_that_the_adapter_was_trained_on_are_refused(swept, tmp_path, capsys):
    adapter = shutil.copytree(swept[0] / "adapter", tmp_path / "adapter")
    known = swept[0] / "corpus" / "mini-70-00002.wav"
    (adapter / "trained_on.txt").write_text(audio_identity(AudioSource(str(known))) + "\n")
    write_corpus(tmp_path / "test", 2, seed=72).unlink()
    shutil.copyfile(known, tmp_path / "test" / "renamed.wav")
    command = [
        "sweep",
        tmp_path / "test",
        "--adapter",
        adapter,
        "--to",
        "de",
        "--values",
        0,
        "--no-comet",
    ]
    command += ["--engine", "transformers", "--out", tmp_path / "out"]
    assert "trained on 1 of these utterances, such as test/renamed" in refusal(capsys, *command)
    with patch("earvox.pipelines.job.Job.run", side_effect=UserError("it would now decode")):
        assert "would now decode" in refusal(capsys, *command, "--allow-trained-on")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (["--policy", "eager"], "no policy"),
        (["--policy", "wait-k=x"], "must be a number"),
        (["--policy", "wait-k,confidence", "--values", "1"], "exactly one policy"),
        (["--policy", "wait-k", "--values=-1"], "whole number"),
        (["--protocol", "both"], "--protocol both"),
        (
            ["--model", "openai/whisper-tiny", "--protocol", "multi-turn"],
            "cannot decode multi-turn",
        ),
        (["--noise", "."], "--lead-in"),
        (["--lead-in", "-1"], "--lead-in -1"),
        (["--adapter", "nowhere"], "no adapter"),
    ],
)
def test_mistakes_get_one_line(swept, tmp_path, capsys, change, cause):
    command = [
        "sweep",
        swept[1][1],
        "--model",
        "miniature",
        "--engine",
        "transformers",
        "--to",
        "de",
    ]
    assert cause in refusal(capsys, *command, "--out", tmp_path, *change)
