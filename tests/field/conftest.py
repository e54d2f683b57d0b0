"""The field's own tools, called as their users call them."""

import csv
import math
import os
import random
import statistics
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from earvox import exports, traces
from earvox.metrics import latency
from earvox.metrics.series import case_of
from earvox.records import AudioSource, OperatingPoint, Rollout, Step, Utterance
from earvox.runs.folder import RunFolder
from earvox.runs.shard import Ledger, Shard
from support import require

WORDS = {
    "de": ["Guten", "Morgen,", "wir", "fahren", "nächstes", "Jahr", "nach", "Berlin."],
    "zh": ["你好", "我们", "明年", "去", "柏林", "。", " AI", " 2027 "],
    "th": ["สวัสดี", "เรา", "ไป", " ปีหน้า", "ที่"],
}


def shell(command):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, shell=True, capture_output=True, text=True, env=os.environ | {"PATH": path}
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def simuleval_scores(export):
    """By our column names, from the tables that the export's two commands print."""
    scores = {}
    for command, suffix in zip(export.commands, ("", "_CA"), strict=True):
        header, row = shell(command).splitlines()[-2:]
        printed = dict(zip(header.split(), map(float, row.split()[1:]), strict=True))
        for name in ("AL", "LAAL", "DAL", "AP", "ATD"):
            if name + suffix in printed:
                scores[name.lower(), bool(suffix)] = printed[name + suffix]
    return scores, {"bleu": printed["BLEU"]}


def omnisteval_scores(export):
    shell(export.commands[0])
    lines = Path(export.uri, "scores", "scores.tsv").read_text().splitlines()
    printed = dict(line.split("\t") for line in lines)
    scores = {
        (name.lower(), kind == "CA"): float(printed[f"{name} ({kind})"])
        for name in ("AL", "LAAL", "DAL", "AP", "YAAL")
        for kind in ("CU", "CA")
    }
    return scores, {"bleu": float(printed["BLEU"]), "chrf": float(printed["chrF"])}


def random_rollout(generator, name, language, point):
    """Any block length, a ragged end, waits, bursts, backlog, lead-ins and empty outputs."""

    def text(count):
        words = generator.choices(WORDS[language], k=count)
        return "".join(f" {word}" if language == "de" else word for word in words)

    block, start = generator.choice([0.3, 0.5, 0.9, 2.0]), generator.choice([0, 0, 1.3, 5.0])
    end = start + generator.randint(3200, 200_000) / 16_000
    ends = [round(block * n, 6) for n in range(1, math.ceil(end / block))] + [end]
    share, slowness = generator.choice([0, 0.1, 0.5, 0.5, 1]), generator.choice([0.3, 2.0])
    steps = [Step(e, text(generator.randint(1, 4)) * (generator.random() < share)) for e in ends]
    compute = tuple(generator.uniform(0, slowness * block) for _ in ends)
    reference = " ".join(text(generator.randint(1, 25)).split())
    own = generator.random() < 0.2
    audio = AudioSource(f"/{name}.wav")
    utterance = Utterance(name, audio, "en", None, {} if own else {language: reference})
    offline = reference if own else None
    return Rollout(utterance, language, tuple(steps), point, compute, start, offline)


@pytest.fixture(scope="session")
def random_rollouts():
    def make(language, count, seed=0):
        generator, point = random.Random(seed), OperatingPoint("base", "single-turn", "wait-k", 2.0)
        return [random_rollout(generator, f"u{n:04d}", language, point) for n in range(count)]

    return make


@pytest.fixture(scope="session")
def write_sweep():
    def write(path, rollouts):
        folder = RunFolder(str(path))
        folder.write_record({"command": "sweep", "settings": {"model": "miniature"}})
        ledger = Ledger({rollout.utterance.id: "" for rollout in rollouts})
        folder.add(Shard(traces.rollout_table(rollouts), ledger))
        return folder

    return write


def mean_latencies(rollouts):
    """By metrics/latency.py, over the outputs that the tools measure."""
    found = {}
    for r, aware in ((r, aware) for r in rollouts for aware in (False, True)):
        times = r.speech_start_seconds, r.compute_seconds if aware else None
        for name, value in latency.latencies(r, case_of(r).reference, *times).items():
            measured = r.text and value is not None
            found.setdefault((name, aware), []).extend([value] if measured else [])
    return {key: statistics.fmean(values) if values else None for key, values in found.items()}


def written_latency(row, name, aware):
    """The cell of scores.csv that leaves out empty outputs, as the tools do, if there is one."""
    if aware and name != "yaal" and int(row["empty"]):
        return None
    variant = "_ca" if aware else "_nonempty" if int(row["empty"]) and name != "yaal" else ""
    return row[name + variant + ("" if name == "ap" else "_seconds")]


def same(name, ours, theirs):
    """They count in milliseconds, and print three decimals or more."""
    if ours in (None, ""):
        return math.isnan(theirs)
    return abs(float(ours) * (1 if name == "ap" else 1000) - theirs) < 6e-4


def compare(export, tool_scores, row, rollouts):
    latencies, qualities = tool_scores(export)
    means = mean_latencies([r for r in rollouts if case_of(r).reference.strip()])
    for (name, aware), theirs in latencies.items():
        cell = None if export.left_out else written_latency(row, name, aware)
        for ours in [means[name, aware]] + ([] if cell is None else [cell]):
            assert same(name, ours, theirs), (export.uri, name, aware, ours, theirs)
    # In characters the tools' outputs have no spaces, which BLEU would see.
    spaced = latency.unit_name(export.target_language) == "word"
    for name, theirs in qualities.items():
        if not export.left_out and (spaced or name == "chrf"):
            assert float(row[name]) == pytest.approx(theirs, abs=6e-4), (export.uri, name)
    return len(latencies)


@pytest.fixture
def check_parity(tmp_path):
    """check_parity(sweep) exports a scored sweep's folder, runs the printed commands, and asserts
    that both tools give our figures. It returns how many latencies it compared.
    """
    require("simuleval")
    require("omnisteval")

    def check(uri):
        folder, out, count = RunFolder(str(uri)), Path(tempfile.mkdtemp(dir=tmp_path)), 0
        with Path(folder.path("scores.csv")).open(newline="") as file:
            rows = list(csv.DictReader(file))
        rollouts = [r for table in folder.tables() for r in traces.rollouts(table)]
        for tool, scores in {
            "simuleval": simuleval_scores,
            "omnisteval": omnisteval_scores,
        }.items():
            for export, row in zip(
                exports.export(folder, tool, str(out / tool)), rows, strict=True
            ):
                key = export.target_language, export.point
                own = [r for r in rollouts if (r.target_language, r.point) == key]
                if export.empty < export.utterances:
                    count += compare(export, scores, row, own)
        return count

    return check


@pytest.fixture
def simuleval_latencies():
    require("simuleval")
    return lambda export: simuleval_scores(export)[0]
