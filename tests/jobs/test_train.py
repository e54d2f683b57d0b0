"""A recipe and its training job as users run them. The cluster's tests train a larger one."""

import csv
import json
import re
import shutil

import numpy as np
import pytest
import safetensors.torch
import soundfile
import torch

from earvox import Translator
from earvox.engines import vllm_engine
from earvox.miniature.speech import write_corpus
from earvox.pipelines.training.source import Source
from earvox.records import AudioSource
from earvox.runs.identities import audio_identity
from support import earvox, json_lines, refusal, require, rows, speeches, whole

RECIPE = """
model: miniature
to: de,zh
out: out
synthesize: {corpora: audio}
train:
  {updates: 40, batch-size: 3, candidates: 2, rank: 8, micro_batch: 1, loggers: [csv, tensorboard]}
sweep: {policy: [confidence=0, confidence=9], comet: none}
"""
SAME = ["--updates", 40, "--batch-size", 3, "--candidates", 2, "--rank", 8]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    root = tmp_path_factory.mktemp("study")
    manifest = write_corpus(root / "audio", 24, seed=100)
    long = [speech.samples for speech in speeches(4, seed=101, clauses=4)]
    soundfile.write(root / "audio" / "long.wav", np.concatenate(long)[:640_000], 16_000)
    manifest.write_text(manifest.read_text() + '{"id": "long", "audio": "long.wav"}\n')
    (root / "recipe.yaml").write_text(RECIPE)
    return root, root / "out/adapters/de-zh-margin0", earvox("run", root / "recipe.yaml")


def losses(out):
    files = out.glob("training/*/logs/progress.csv")
    return [row for file in files for row in csv.DictReader(file.read_text().splitlines())]


def test_a_recipe_trains_selects_sweeps_and_reports(study):
    root, out, done = study
    assert "Training in this process" in done.stderr
    assert done.stdout.splitlines()[-1] == f"Report: {root / 'out/report.html'}"
    curve = [float(row["loss"]) for row in losses(out)]
    assert len(curve) == 40 and sum(curve[-10:]) < sum(curve[:10]) / 2
    assert list(out.glob("training/*/logs/events.out.tfevents.*"))
    with (out / "selection.csv").open() as file:
        assert sorted(row["chosen"] for row in csv.DictReader(file)) == ["False", "True"]
    with (root / "out/scores.csv").open() as file:
        assert {row["adapter"] for row in csv.DictReader(file)} == {"base", str(out / "adapter")}
    assert not (root / "out/.earvox-features").exists()


def test_withheld_and_overlong_utterances_are_not_trained_on(study):
    root, out, _ = study
    withheld = {row["id"] for row in json_lines(out / "withheld.jsonl")}
    rejected = json_lines(out / "rejected.jsonl")
    assert {r["id"] for r in rejected} == {"long"} and "too long" in rejected[0]["reason"]
    chains = rows(root / "out/chains")
    trained = {r["audio"]["uri"] for r in chains if r["id"] not in withheld | {"long"}}
    listed = set((out / "adapter/trained_on.txt").read_text().split())
    assert withheld and listed == {audio_identity(AudioSource(uri)) for uri in trained}


def test_a_finished_recipe_does_nothing_again(study):
    root, _, first = study
    assert "(finished before)" in earvox("run", root / "recipe.yaml", "--dry-run").stdout
    again = earvox("run", root / "recipe.yaml")
    edited = root / "edited.yaml"
    edited.write_text(RECIPE.replace("updates: 40", "updates: 50"))
    assert "--updates 40, not 50" in earvox("run", edited, "--dry-run", status=2).stderr
    assert again.stdout == first.stdout and not re.search(
        "Loading|Encoding|Training (in|on)", again.stderr
    )


def test_the_cards_code_loads_every_weight_into_stock_peft(study, monkeypatch):
    monkeypatch.chdir(folder := study[1] / "adapter")
    exec(
        re.search(r"```python\n(.*?)```", (folder / "README.md").read_text(), re.S)[1], names := {}
    )
    saved = safetensors.torch.load_file(folder / "adapter_model.safetensors")
    loaded = {
        "base_model.model.thinker." + n.replace(".default", ""): w
        for n, w in names["model"].named_parameters()
        if "lora_" in n
    }
    torch.testing.assert_close(
        {name: w.data.float() for name, w in loaded.items()}, saved, atol=1e-3, rtol=1e-2
    )


def test_vllm_takes_the_folder_as_it_is_and_writes_the_same_text(study, monkeypatch):
    require("vllm")
    monkeypatch.setattr(vllm_engine, "write_for_vllm", lambda a, _, to: shutil.copytree(a.uri, to))
    recordings = [speech.samples for speech in speeches(3, seed=102)]

    def steps(translator):
        options = {"protocol": "multi-turn", "policy": "confidence", "value": 0}
        return [whole(translator, r, to, **options) for r in recordings for to in ("de", "zh")]

    ours = steps(Translator(adapter=study[1], engine="transformers"))
    assert (
        steps(Translator(adapter=study[1], engine="vllm")) == ours != steps(Translator("miniature"))
    )


def test_other_settings_into_the_same_folder_are_refused(study, capsys):
    command = ["train", study[0] / "out/chains", *SAME, "--out", study[1]]
    assert "--rank 8, not 16" in refusal(capsys, *command, "--rank", 16)


def test_a_recording_that_changed_since_its_chain_is_left_out(study, tmp_path):
    chains = shutil.copytree(study[0] / "out/chains", tmp_path / "chains")
    before, file = Source(str(chains), None, None), study[0] / "audio/mini-100-00003.wav"
    aside = file.rename(tmp_path / "aside.wav")
    try:
        shutil.copyfile(file.with_name("mini-100-00004.wav"), file)
        after = Source(str(chains), None, None)
    finally:
        aside.replace(file)
    (rejection,) = after.inventory.rejections
    assert rejection.id == file.stem and "has changed" in rejection.reason
    assert file.stem in before.inventory.fingerprints.keys() - after.inventory.fingerprints.keys()
    assert after.digest() == before.digest()  # So a finished training stays finished.


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (["--to", "fr"], "the chains are in de,zh"),
        (["--margin", "0.2"], "the chains have 0"),
        (["--updates", "0"], "--updates 0"),
        (["--learning-rate", "nan"], "--learning-rate nan"),
        (["--zero", "1", "--offload"], "--offload needs"),
        (["--loggers", "paper"], "--loggers paper"),
    ],
)
def test_mistakes_get_one_line(study, tmp_path, capsys, change, cause):
    assert cause in refusal(capsys, "train", study[0] / "out/chains", "--out", tmp_path, *change)


def test_folders_of_another_kind_are_refused(study, tmp_path, capsys):
    chains = study[0] / "out/chains"
    assert "holds no chains" in refusal(capsys, "train", study[1], "--out", tmp_path)
    assert "output of synthesize" in refusal(capsys, "train", chains, "--out", chains)
    assert json.loads((chains / "run.json").read_text())["command"] == "synthesize"
