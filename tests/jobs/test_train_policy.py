"""Alignment, a Bestow and a wait policy from one recipe, on real Ray Train and DeepSpeed."""

import csv
import json
import shutil

import numpy as np
import pytest

from earvox import Translator, traces
from earvox.metrics.latency import emissions
from earvox.runs.folder import RunFolder
from support import earvox, json_lines, refusal, require, rows

RECIPE = """
out: out
to: fr
align: {corpora: audio, max_seconds: 8}
train_policy: {llm: miniature, updates: 20, batch_size: 3, micro_batch: 1, loggers: csv, workers: 2}
sweep: {policy: [learned=0, fixed=2, alignatt=25], lead_in: 1, comet: none}
"""


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    require("deepspeed")
    root = tmp_path_factory.mktemp("study")
    earvox("miniature", root / "audio", "--count", 20, "--seed", 170, "--times", root / "true")
    good = json_lines(manifest := root / "audio/manifest.jsonl")
    short = min(good, key=lambda row: row["phrases"][-1]["end"])
    odd = {
        "untold": {"transcript": None},
        "untranslated": {"references": {"de": "Ja."}},
        "other": {"transcript": "Quite unrelated words were jotted down."},
        "wordy": {"transcript": "many words " * 200},
    }
    for name, own in odd.items():
        own["audio"] = str(shutil.copy(root / "audio" / short["audio"], root / f"{name}.wav"))
    added = (json.dumps(short | {"id": name} | own) + "\n" for name, own in odd.items())
    manifest.write_text(manifest.read_text() + "".join(added))
    (root / "recipe.yaml").write_text(RECIPE)
    return root, earvox("run", root / "recipe.yaml")


def chains(folder):
    return {c.utterance.id: c for t in RunFolder(folder).tables() for c in traces.chains(t)}


def test_aligned_times_are_near_the_true_ones_and_bad_records_are_listed(study):
    aligned, true = chains(study[0] / "out/times"), chains(study[0] / "true")
    assert len(aligned) > 3 and all(true[name].text == c.text for name, c in aligned.items())
    errors = [np.subtract(emissions(c), emissions(true[name])) for name, c in aligned.items()]
    assert np.abs(np.concatenate(errors)).mean() < 0.4
    reasons = {r["id"]: r["reason"] for r in json_lines(study[0] / "out/times/rejected.jsonl")}
    assert len(aligned) + len(reasons) == 24
    for name, cause in [
        ("untold", "no transcript"),
        ("untranslated", "no translation"),
        ("other", "does not match"),
        ("wordy", "too long for its recording"),
    ]:
        assert cause in reasons[name]


def test_a_recipe_trains_a_bestow_that_sweeps_and_opens_anywhere(study, tmp_path):
    root, done = study
    assert "2 cpu workers, ZeRO stage 2" in done.stderr
    (log,) = root.glob("out/trained/training/*/logs/progress.csv")
    curve = [float(row["language_loss"]) for row in csv.DictReader(log.read_text().splitlines())]
    assert len(curve) == 20 and curve[-1] < curve[0] / 2
    (sweep,) = root.glob("out/sweeps/*")
    assert {row["policy"] for row in rows(sweep)} == {"learned", "fixed", "alignatt"}
    chosen = json.loads((root / "out/trained/run.json").read_text())["selection"]["threshold"]
    shutil.copytree(root / "out/trained/model", tmp_path / "moved")
    for translator in (
        Translator(root / "out/trained"),
        Translator(wait_policy=tmp_path / "moved"),
    ):
        assert translator.session("fr").setup.point.value == chosen


def test_mistakes_are_refused_before_any_work(study, tmp_path, capsys):
    root, out = study[0], ["--out", tmp_path]
    times, model = root / "true", root / "out/trained"
    for arguments, cause in [
        (["train-policy", times], "or --llm"),
        (["train-policy", times, "--llm", "miniature", "--model", "miniature"], "not both"),
        (["train-policy", times, "--llm", "miniature", "--encoder", "miniature"], "FastConformer"),
        (["train-policy", times, "--model", "openai/whisper-tiny"], "cannot use the learned"),
        (["train", times], "for earvox train-policy"),
        (["align", root / "audio", "--to", "ko"], "use earvox synthesize"),
        (["align", root / "audio", "--to", "fr", "--from", "de"], "English only"),
        (
            ["sweep", root / "audio", "--to", "fr", "--model", model, "--engine", "transformers"],
            "trained on",
        ),
        (
            ["sweep", root / "audio", "--to", "fr", "--model", model, "--engine", "vllm"],
            "cannot run",
        ),
        (["sweep", root / "audio", "--to", "fr", "--wait-policy", root], "no wait policy"),
    ]:
        assert cause in refusal(capsys, *arguments, *out)
