import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from earvox.cli import main
from earvox.records import AudioSource, OperatingPoint, Rollout, Step, Utterance
from support import refusal, require

LOGS = {"simuleval": "instances.log", "omnisteval": "hypotheses.jsonl"}
POINT = OperatingPoint("base", "single-turn", "confidence", -1.0)


def rollout(texts, language="de", reference="a b c d e f", name="one", point=POINT, start=0.0):
    utterance = Utterance(name, AudioSource("/one.wav"), "en", None, {language: reference})
    steps = tuple(Step(2.0 * n, text) for n, text in enumerate(texts, 1))
    return Rollout(utterance, language, steps, point, (0.3,) * len(steps), start)


@pytest.fixture
def export(tmp_path, write_sweep, capsys):
    """Runs the command, and gives the lines of each folder's log and the printed script."""

    def run(rollouts, tool, *options):
        folder, out = write_sweep(tmp_path / "sweep", rollouts), tmp_path / "my $out's"
        main(["export", folder.uri, "--format", tool, "--out", str(out), *options])
        logs = {
            str(log.parent.relative_to(out)): [*map(json.loads, log.read_text().splitlines())]
            for log in out.rglob(LOGS[tool])
        }
        return logs, capsys.readouterr().out

    return run


@pytest.mark.parametrize("tool", LOGS)
def test_spaces_are_not_characters(export, tool):
    logs, _ = export([rollout(["你好", " AI "], "zh", "你好 AI")], tool)
    [line] = logs["zh/base_single-turn_confidence_-1"]
    assert (line["prediction"], line["delays"]) == ("你好AI", [2000, 2000, 4000, 4000])


@pytest.mark.parametrize(("kind", "times"), [("live", [0, 3300]), ("cumulative", [0, 3900])])
def test_times_count_from_the_speech_and_are_labelled(export, kind, times):
    logs, script = export([rollout(["Ja", "", " gut"], start=3.0)], "omnisteval", "--elapsed", kind)
    [[line]] = logs.values()
    assert (line["delays"], line["elapsed"], line["source_length"]) == ([0, 3000], times, 3000)
    assert line["elapsed_kind"] == kind
    assert f"times are {kind}" in script


@pytest.mark.parametrize("tool", LOGS)
def test_the_printed_script_scores_awkward_sweeps(export, tool):
    require(tool)
    silent = replace(POINT, adapter="/runs/a b/../adapter", value=None)
    rollouts = [
        rollout(
            ["a b", " c d", " e f"],
            reference="a b c\rd e f" if tool == "omnisteval" else "a b c d e f",
        ),
        rollout(["", ""], name="empty"),
        rollout(["x"], reference="", name="no reference"),
        rollout(["", ""], point=silent),
    ]
    logs, script = export(rollouts, tool, "--elapsed", "cumulative")
    assert sorted(map(len, logs.values())) == [1, 2]
    assert "2 utterances, 1 empty, 1 left out" in script
    path = {"PATH": str(Path(sys.executable).parent)}
    printed = subprocess.check_output(["/bin/sh", "-ec", script], env=path, text=True)
    assert "1600.0" in printed and "2140.0" in printed  # AL, plain and computation-aware


def test_adapters_with_like_names_stay_apart(export):
    points = [replace(POINT, adapter=name) for name in ("/a/b", "/a-b", "../../b")]
    logs, _ = export([rollout(["a"], point=point) for point in points], "simuleval")
    assert len(logs) == 3


@pytest.mark.parametrize(
    ("sweep", "out", "message"),
    [
        ("nowhere", "new", "holds no run.json"),
        ("sweep", "my $out's", "holds an export of another"),
        ("sweep", "sweep/run.json", "cannot write to"),
    ],
)
def test_mistakes_are_refused(export, sweep, out, message, tmp_path, capsys):
    export([rollout(["a"])], "simuleval")
    options = "--format", "omnisteval", "--out", tmp_path / out
    assert message in refusal(capsys, "export", tmp_path / sweep, *options)
