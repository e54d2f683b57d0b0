"""What each released format version stored still opens. scripts/write_formats.py adds a version."""

import csv
import json
import os
import shutil
import subprocess
from functools import partial
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import safetensors.torch
import torch

from cluster.nodes import can_mount
from earvox import Translator, audio, traces
from earvox.learner import files
from earvox.learner.networks import NewAdapter
from earvox.learner.optimizers import Plain
from earvox.models.checkpoint import find
from earvox.records import AudioSource
from earvox.runs.folder import FORMAT_VERSION, RunFolder
from earvox.training.plan import Plan
from support import EARVOX, rows, whole


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def stored(request, tmp_path):
    return shutil.copytree(Path(__file__).with_name(f"v{request.param}"), tmp_path / "stored")


def read(folder):
    return [trace for table in RunFolder(folder).tables() for trace in traces.either(table)]


def samples_of(trace, stored):
    return audio.load(AudioSource(trace.utterance.audio.uri.replace("/mnt", str(stored))))


def test_traces_open_whole(stored):
    for name, count in {"chains": 3, "sweep": 12}.items():
        found = read(stored / name)
        assert len(found) == count == RunFolder(stored / name).record()["counts"]["rows"]
        again = (traces.chain_table if name == "chains" else traces.rollout_table)(found)
        for old, new in zip(rows(stored / name), again.to_pylist(), strict=True):
            assert old.items() <= new.items()
    assert pq.read_table(stored / "sweep/calibration.parquet", schema=traces.CALIBRATION).num_rows


def test_each_job_takes_its_folder_for_finished_and_scores_the_same(stored):
    if not can_mount():
        pytest.skip("needs mount namespaces")

    def scores():
        with (stored / "sweep/scores.csv").open() as file:
            return [(row["chrf"], row["bleu"], row["laal_seconds"]) for row in csv.DictReader(file)]

    before = scores()
    (stored / "sweep/scores.csv").unlink()
    for path in (stored / "audio").iterdir():
        os.utime(path, (0, 0))
    at_home = ["unshare", "-rm", "sh", "-c", 'mount --bind "$0" /mnt && exec "$@"', stored]
    for command in (stored / "commands.txt").read_text().splitlines():
        done = subprocess.run([*at_home, *EARVOX, *command.split()], capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        assert all(line.startswith("Resuming: 3 of 3") for line in done.stderr.splitlines())
    assert scores() == before


def test_the_adapter_writes_what_it_wrote(stored):
    translator = Translator(adapter=stored / "trained")
    rollouts = [rollout for rollout in read(stored / "sweep") if rollout.point.adapter != "base"]
    assert len(rollouts) == 6
    for rollout in rollouts:
        steps = whole(translator, samples_of(rollout, stored), "de", value=rollout.point.value)
        assert tuple(steps) == rollout.steps


def test_the_bestow_and_its_policy_write_what_they_wrote(stored):
    (selection,) = stored.glob("bestow/training/*/selection-*")
    rollouts = [rollout for rollout in read(selection) if rollout.point.policy == "learned"]
    translator = Translator(str(stored / "bestow"))
    assert len({rollout.steps for rollout in rollouts}) > 1
    for rollout in rollouts[::2]:
        steps = whole(translator, samples_of(rollout, stored), "de", value=rollout.point.value)
        assert tuple(steps) == rollout.steps


def test_the_checkpoint_restores_weights_and_optimizer(stored):
    plan = Plan(**json.loads((stored / "trained/run.json").read_text())["plan"])
    (path,) = stored.glob("trained/training/*/checkpoint.safetensors")
    learner = NewAdapter(find("miniature"), plan, 10, "cpu").learner(partial(Plain, passes=1))
    learner.restore(files.read_checkpoint(str(path)), 1)
    torch.testing.assert_close(learner.state(), safetensors.torch.load_file(path))
