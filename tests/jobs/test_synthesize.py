"""The job as users run it. These are small, and so start no Ray; tests/cluster has it on Ray."""

import json
import os
import shutil
import subprocess
import sys
import time

import numpy as np
import psutil
import pytest
import soundfile

from earvox import audio
from earvox.corpora import read_corpora
from earvox.miniature.speech import write_corpus
from earvox.records import AudioSource
from earvox.synthesis.chains import synthesize
from support import EARVOX, ROOT, earvox, json_lines, refusal, rows, tasks

OPTIONS = ["--model", "miniature", "--to", "de,zh", "--margins", "0,0.2"]


def chains(folder):
    found = [
        (r["id"], r["target_language"], r["margin"], [s["text"] for s in r["steps"]])
        for r in rows(folder)
    ]
    return sorted(found)


def undisturbed(engine, corpus):
    utterances = list(read_corpora([corpus]))
    work = tasks([audio.load(u.audio) for u in utterances], ["de", "zh"])
    return sorted(
        (utterances[int(c.utterance.id)].id, c.target_language, c.margin, [s.text for s in c.steps])
        for c in synthesize(engine, work, [0.0, 0.2]).chains
    )


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """A run over a folder with good and bad recordings."""
    root = tmp_path_factory.mktemp("job")
    for name, seed in {"a": 1, "b": 2}.items():
        write_corpus(root / "audio" / name, 1, seed).unlink()
        next((root / "audio" / name).iterdir()).rename(root / "audio" / name / "same.wav")
    (root / "audio" / "empty.wav").touch()
    (root / "audio" / "text.mp3").write_text("not audio")
    soundfile.write(root / "audio" / "short.wav", np.zeros(80), 16_000)
    soundfile.write(root / "audio" / "long.flac", np.zeros(121 * 8000), 8000)
    command = ["synthesize", root / "audio", *OPTIONS, "--out", root / "out"]
    job = [sys.executable, ROOT / "jobs" / "synthesize.py", *command[1:]]
    environment = os.environ | {"RAY_TMPDIR": str(root)}
    done = subprocess.run(job, capture_output=True, text=True, timeout=600, env=environment)
    assert done.returncode == 0, done.stderr
    return root, command, done


def test_bad_recordings_are_listed_and_the_others_translated(finished):
    root, _, done = finished
    reasons = {r["id"]: r["reason"] for r in json_lines(root / "out" / "rejected.jsonl")}
    causes = {"empty": "empty", "text": "unreadable", "short": "too short", "long": "too long"}
    assert len(reasons) == 4
    for name, cause in causes.items():
        (reason,) = (why for rejected, why in reasons.items() if name in rejected)
        assert cause in reason
    found = rows(root / "out")
    assert len(found) == 8 and len({row["id"] for row in found}) == 2
    assert "8 chains from 6 inputs" in done.stdout and "mean lag" in done.stdout
    assert "6/6" in done.stderr


def test_a_small_job_starts_no_ray(finished):
    assert not (finished[0] / "ray").exists()


def test_rows_lead_back_to_their_audio(finished):
    for row in rows(finished[0] / "out"):
        seconds = len(audio.load(AudioSource(**row["audio"]))) / audio.RATE
        assert row["steps"][-1]["end_seconds"] == row["duration_seconds"] == seconds
        assert row["source_language"] == "en"
    record = json.loads((finished[0] / "out" / "run.json").read_text())
    assert record["complete"] and record["format_version"] == 1 and record["model_revision"]
    assert record["counts"]["rows"] == 8 and record["timings"]["tokens_computed"] > 0


def test_show_draws_the_chains(finished, capsys):
    out = finished[0] / "out"
    row = next(row for row in rows(out) if row["target_language"] == "de")
    shown = earvox("show", out, "--id", row["id"], "--to", "de").stdout
    assert all(word in shown for step in row["steps"] for word in step["text"].split())
    assert "zh" not in shown
    assert "no such trace" in refusal(capsys, "show", out, "--id", "nobody")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (["--to", "de"], "--to de,zh, not de"),
        (["--margins", "0.5"], "--margins 0,0.2, not 0.5"),
        (["--method", "literal"], "--method shared"),
        (["--block-seconds", "1"], "--block-seconds 2"),
        (["--limit", "1"], "--limit unset"),
    ],
)
def test_other_settings_are_refused(finished, capsys, change, cause):
    root, command, _ = finished
    before = chains(root / "out")
    assert cause in refusal(capsys, *command, *change)
    assert chains(root / "out") == before


def test_a_finished_run_resumes_without_a_model(finished):
    root, command, _ = finished
    before = sorted((root / "out" / "traces").iterdir())
    again = earvox(*command, "--to", "ZH, de")
    assert "Loading" not in again.stderr and "8 chains" in again.stdout
    assert sorted((root / "out" / "traces").iterdir()) == before


def test_a_killed_run_resumes_and_takes_in_changes(tmp_path, transformers_engine):
    manifest, out = write_corpus(tmp_path / "corpus", 64, seed=9), tmp_path / "out"
    lines = manifest.read_text().splitlines(keepends=True)
    manifest.write_text("".join(lines[:60]))
    command = ["synthesize", manifest, *OPTIONS, "--batch-size", "1", "--out", out]
    job = psutil.Popen([*EARVOX, *map(str, command)], stderr=subprocess.DEVNULL)
    deadline = time.monotonic() + 300
    while not list(out.glob("traces/*.parquet")) or len(rows(out)) < 8:
        assert job.poll() is None and time.monotonic() < deadline
        time.sleep(0.05)
    job.kill()
    job.wait()
    saved = {row["id"] for row in rows(out)}
    assert 1 < len(saved) < 60

    changed, removed = sorted(saved)[:2]
    shutil.copyfile(manifest.with_name("mini-9-00063.wav"), manifest.with_name(f"{changed}.wav"))
    manifest.write_text("".join(line for line in lines if removed not in line))
    earvox(*command)
    assert chains(out) == undisturbed(transformers_engine, manifest)
    assert json.loads((out / "run.json").read_text())["counts"]["resumed"] == len(saved) - 2


def test_a_run_with_nothing_usable_fails_and_lists_why(tmp_path, capsys):
    (tmp_path / "m.jsonl").write_text('{"id": "gone", "audio": "gone.wav"}\n')
    command = [
        "synthesize",
        tmp_path / "m.jsonl",
        *OPTIONS,
        "--engine",
        "transformers",
        "--out",
        tmp_path / "out",
    ]
    assert "nothing was usable" in refusal(capsys, *command)
    assert [r["id"] for r in json_lines(tmp_path / "out" / "rejected.jsonl")] == ["gone"]
    assert "nothing was usable" in refusal(capsys, *command, "--to", "fr")  # not "other settings"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (["--to", "ko"], "does not write Korean"),
        (["--to", "en"], "English already"),
        (["--to", "zh-TW"], "another script"),
        (["--to", "xx"], "not a language"),
        (["--from", "fr"], "does not hear French"),
        (["--margins", "0,1.5"], "--margins 1.5"),
        (["--margins", "nan"], "--margins nan"),
        (["--limit", "0"], "--limit 0"),
        (["--max-seconds", "900"], "at most 300 s"),
        (["--engine", "transformers", "--tensor-parallel", "2"], "needs --engine vllm"),
        (["--model", "./nowhere"], "no config.json"),
        (["--engine", "llama"], "llama"),
        (["--colour"], "--colour"),
        (["nowhere.jsonl"], "nowhere.jsonl"),
    ],
)
def test_mistakes_get_one_line(finished, tmp_path, capsys, change, cause):
    command = ["synthesize", finished[0] / "audio", *OPTIONS, "--out", tmp_path / "out"]
    assert cause in refusal(capsys, *command, *change)
