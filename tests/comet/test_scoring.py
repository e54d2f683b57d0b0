"""With real Ray and unbabel-comet, on checkpoints whose random scores mean nothing."""

import csv
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from earvox import traces
from earvox.cli import main
from earvox.comet import environment
from earvox.metrics import comet_scores
from earvox.pipelines import comet, score
from earvox.pipelines.cluster import Cluster
from earvox.records import AudioSource, OperatingPoint, Rollout, Step, Utterance
from earvox.runs.folder import RunFolder
from earvox.runs.shard import Ledger, Shard

# An utterance's source, its reference, and its outputs at three thresholds.
TEXTS = {
    "a": ("Good morning.", "Guten Morgen.", ["Gut Morgen", "Guten Morgen.", "Guten Morgen."]),
    "b": ("Hello AI", "你好 AI", ["你好", "", "你好"]),
    "c": ("long " * 200, "lang", ["x y " * 200] * 3),  # more tokens than the encoder takes
}
TRIPLES = sorted({comet_scores.triple(s, h, r) for s, r, outs in TEXTS.values() for h in outs})
KINDS = ("regression_metric", "xcomet_metric")


def add(folder, names, transcripts=True, policy="confidence"):
    rollouts = []
    for name in names:
        source, reference, outputs = TEXTS[name]
        references, offline = ({}, reference) if name == "b" else ({"de": reference}, None)
        source = source if transcripts else None
        utterance = Utterance(name, AudioSource("/a.wav"), "en", source, references)
        for value, text in enumerate(outputs):
            point = OperatingPoint("base", "single-turn", policy, value)
            steps = Step(2.0, ""), Step(3.0, text)
            rollouts.append(Rollout(utterance, "de", steps, point, (0.1, 0.1), 0.0, offline))
    folder.write_record({"command": "sweep", "settings": {"model": "miniature"}})
    folder.add(Shard(traces.rollout_table(rollouts), Ledger(dict.fromkeys(names, ""))))


def column(folder, name):
    with Path(folder.path("scores.csv")).open() as file:
        return [row[name] for row in csv.DictReader(file)]


@pytest.fixture
def folder(tmp_path):
    return RunFolder(str(tmp_path / "sweep"))


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root, script = tmp_path_factory.mktemp("comet"), Path(__file__).with_name("make_stand_ins.py")
    command = [environment.python(), "-I", script, root]
    subprocess.run(command, input=json.dumps(TRIPLES), text=True, check=True)
    return root


@pytest.fixture(scope="module")
def cluster():
    with Cluster() as started:
        yield started


def direct(models, kind):
    return dict(zip(TRIPLES, json.loads((models / f"{kind}.json").read_text()), strict=True))


def test_each_triple_is_scored_once_by_each_checkpoint(folder, cluster, models, monkeypatch):
    regression, xcomet = (str(models / kind) for kind in KINDS)
    add(folder, "abc")
    with monkeypatch.context() as patch:
        save = comet_scores.add

        def save_and_stop(*arguments):
            save(*arguments)
            raise KeyboardInterrupt

        patch.setattr(comet, "CHUNK", {"cpu": 2, "cuda": 2})
        patch.setattr(comet_scores, "add", save_and_stop)
        with pytest.raises(KeyboardInterrupt):
            score.run(folder, cluster, regression)
    assert all(column(folder, "chrf")) and not any(column(folder, "comet"))

    result = score.run(folder, cluster, regression)
    assert result.comet == comet.CometStatus(regression, scored=3, reused=2)
    expected = direct(models, KINDS[0])
    assert comet_scores.read(folder).scores == pytest.approx(expected, abs=1e-5)
    second = [expected[comet_scores.triple(s, outs[1], r)] for s, r, outs in TEXTS.values()]
    assert float(column(folder, "comet")[1]) == pytest.approx(sum(second) / 3, abs=1e-5)

    weights = f"{xcomet}/checkpoints/model.ckpt"
    assert score.run(folder, cluster, weights).comet == comet.CometStatus(weights, scored=5)
    assert comet_scores.read(folder).scores == pytest.approx(direct(models, KINDS[1]), abs=1e-5)

    again = score.run(folder, None, regression)  # No cluster is needed.
    assert (again.comet.reused, again.rows) == (5, result.rows)


def test_a_broken_checkpoint_costs_only_comet(folder, cluster, models, tmp_path):
    broken = shutil.copytree(models / KINDS[0], tmp_path / "broken")
    (broken / "checkpoints" / "model.ckpt").write_text("version of a pointer file")
    add(folder, "ab")
    result = score.run(folder, cluster, str(broken))
    assert "unbabel-comet failed" in result.comet.problem and "Unpickling" in result.comet.problem
    assert all(column(folder, "chrf")) and Path(result.report).is_file()
    assert comet_scores.read(folder) is None


def test_a_missing_model_is_one_line_and_starts_nothing(folder, tmp_path, monkeypatch):
    monkeypatch.setenv("EARVOX_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    monkeypatch.setenv("HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("RAY_ADDRESS", "http://127.0.0.1")  # Refused on first use, unopened.
    add(folder, "ab")
    job = [sys.executable, Path(__file__).parents[2] / "jobs" / "score.py", folder.uri]
    for options, status in ([], 0), (["--comet", "Unbabel/wmt22-comet-da"], 2):
        done = subprocess.run([*job, *options], capture_output=True, text=True)
        [line] = done.stderr.splitlines()
        assert done.returncode == status and "the model hub did not give" in line
        assert line.endswith(f"earvox score {folder.uri} --comet Unbabel/wmt22-comet-da")
        assert "report.html" in done.stdout and all(column(folder, "chrf"))
    assert not (tmp_path / "cache").exists()


def test_saved_scores_outlive_their_model(folder, capsys):
    add(folder, "abc")
    comet_scores.add(folder, "r1", dict.fromkeys(TRIPLES, 0.5))
    comet_scores.select(folder, "/gone", "r1")
    main(["score", folder.uri])
    assert column(folder, "comet") == ["0.5"] * 3
    assert "No COMET" not in capsys.readouterr().err


def test_no_transcripts_no_comet(folder):
    add(folder, "ab", transcripts=False)
    assert "needs transcripts" in score.run(folder, None, "/any").comet.problem


def test_the_table_names_only_what_differs(folder, capsys):
    add(folder, "ab")
    add(folder, "ab", policy="suffix-deletion")
    main(["score", folder.uri, "--no-comet"])
    printed = capsys.readouterr()
    table = printed.out.split("\n\n")[0]
    assert max(map(len, table.splitlines())) <= 80 and not printed.err
    assert "suffix-deletion:" in table and "single-turn" not in table
    assert "Some references are the model's own" in table
