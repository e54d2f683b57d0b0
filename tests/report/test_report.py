import csv
from xml.etree import ElementTree

import pytest

from earvox.cli import main
from earvox.metrics.scores import write_scores
from earvox.report import write_report
from earvox.runs.folder import RunFolder
from metrics.sweeps import curve, rollout, write_sweep


def test_answers_for_a_budget(tmp_path):
    offline = curve([3], policy="offline")
    folder = write_sweep(tmp_path, curve([0, 1, 2]) + offline)
    within, late = write_report([folder], folder, budget_seconds=3.6)
    assert (within.fits, within.point.value, late.fits) == (True, 1, False)
    assert str(within) == (
        f"de, confidence: within 3.6 s, threshold 1 gives chrF {within.score:.1f} at LAAL 3.60 s"
    )
    assert str(late).startswith("de, offline: nothing within 3.6 s;")
    assert (tmp_path / "frontier-de.png").read_bytes().startswith(b"\x89PNG")


def test_stand_ins_are_labelled_everywhere_and_empty_outputs_reported(tmp_path):
    silent = rollout("u", ["", ""], None, None, offline="ja", policy="offline")
    folder = write_sweep(tmp_path, [silent])
    (answer,) = write_report([folder], folder)
    for text in (
        str(answer),
        (tmp_path / "report.html").read_text(encoding="utf-8"),
        (tmp_path / "frontier-de.svg").read_text(encoding="utf-8"),
    ):
        assert "own offline translation" in text


def test_the_command_leaves_a_sweeps_own_files_alone(tmp_path, capsys):
    name = "_$\\x$ <b> 日本\x1b"
    a, b = write_sweep(tmp_path / "a", curve([0, 1])), write_sweep(tmp_path / name, curve([0, 2]))
    write_scores(a)
    write_report([a], a)
    own = {path: path.read_bytes() for path in (tmp_path / "a").rglob("*.*")}
    main(["report", a.uri, b.uri, f"{a.uri}/", "--out", a.uri, "--latency", "al"])
    assert {path: path.read_bytes() for path in own} == own
    *answers, page = capsys.readouterr().out.splitlines()
    assert len(answers) == 2 and all(" at AL " in line and line.isprintable() for line in answers)
    assert page == f"Report: {a.uri}/combined-report.html"
    with (tmp_path / "a/combined-scores.csv").open(encoding="utf-8") as file:
        assert [row["sweep"] for row in csv.DictReader(file)] == [a.uri, a.uri, b.uri, b.uri]
    plot = ElementTree.parse(tmp_path / "a/combined-frontier-de.svg")
    assert f"{name[:-1]}  · confidence" in plot.getroot().itertext()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("missing --out out", "holds no run.json"),
        ("chains --out out", "earvox synthesize"),
        ("empty --out out", "no traces yet"),
        ("good --out out --budget nan", "budget cannot be"),
        ("good --out good/run.json", "cannot write"),
    ],
)
def test_mistakes_get_one_line(tmp_path, monkeypatch, capsys, arguments, cause):
    monkeypatch.chdir(tmp_path)
    RunFolder("chains").write_record({"command": "synthesize"})
    write_sweep("empty", [])
    write_sweep("good", curve([0], utterances=1))
    with pytest.raises(SystemExit, match="2"):
        main(["report", *arguments.split()])
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert not (tmp_path / "out").exists()
