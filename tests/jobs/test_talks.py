"""A sweep of talks, from the segmentation file to OmniSTEval's own scores."""

import csv
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import soundfile
import yaml

from earvox import audio, traces
from earvox.exports import export
from earvox.metrics import longform
from earvox.records import AudioSource, OperatingPoint, Rollout, Step, Utterance
from earvox.runs.folder import RunFolder
from support import earvox, speeches, translator_on, whole


@pytest.fixture(scope="module")
def swept(tmp_path_factory):
    root, spoken, segments = tmp_path_factory.mktemp("talks"), speeches(8, seed=90), []
    for name, own in (("long.wav", spoken[:6]), ("short.wav", spoken[6:])):
        parts = [np.zeros(8000)]
        for speech in own:
            times = {"offset": sum(map(len, parts)) / 16_000}
            segments.append({"wav": name, "duration": len(speech.samples) / 16_000, **times})
            parts += [speech.samples, np.zeros(16_000)]
        soundfile.write(root / name, np.concatenate(parts), 16_000)
    (root / "talks.yaml").write_text(yaml.safe_dump(segments))
    for to in ("de", "zh"):
        (root / f"talks.{to}.txt").write_text("".join(f"{s.sentence.text(to)}\n" for s in spoken))
    options = ["--to", "de,zh", "--policy", "local-agreement=2,offline", "--no-comet"]
    done = earvox(
        "sweep", root / "talks.yaml", "--model", "miniature", *options, "--out", root / "out"
    )
    assert "StreamLAAL" in done.stdout
    return root, list(csv.DictReader((root / "out" / "scores.csv").read_text().splitlines()))


def test_talks_are_scored_by_sentence_as_well_as_sentences_alone(swept):
    rows = [row for row in swept[1] if row["policy"] == "offline"]
    assert all(row["utterances"] == "8" and "vad:on" in row["signature"] for row in rows)
    assert [float(row["chrf"]) > 97 for row in rows] == [True, True]


def test_a_streamed_recording_gives_the_librarys_steps(swept, transformers_engine):
    rollouts = [r for t in RunFolder(swept[0] / "out").tables() for r in traces.rollouts(t)]
    rollout = max((r for r in rollouts if r.point.value), key=lambda r: r.duration_seconds)
    source, to = rollout.utterance.audio, rollout.target_language
    assert isinstance(audio.load_or_stream(source), audio.Streamed)
    translator = translator_on(transformers_engine)
    assert list(rollout.steps) == whole(translator, audio.load(source), to, vad=True)


def test_omnisteval_gives_the_same_latencies(swept):
    exports = export(RunFolder(swept[0] / "out"), "omnisteval", str(swept[0] / "export"))
    path = {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    for one, row in list(zip(exports, swept[1], strict=True))[::2]:
        subprocess.run(one.commands[0], shell=True, check=True, env=os.environ | path)
        lines = Path(one.uri, "scores", "scores.tsv").read_text().splitlines()
        theirs = dict(line.split("\t")[:2] for line in lines)
        for name, column in [
            ("LongYAAL (CU)", "long_yaal_seconds"),
            ("LongYAAL (CA)", "long_yaal_ca_seconds"),
            ("LongLAAL (CU)", "stream_laal_seconds"),
        ]:
            assert 1000 * float(row[column]) == pytest.approx(float(theirs[name]), abs=0.01), name


def test_a_talk_longer_than_the_aligners_window_loses_no_word():
    texts = [speech.sentence.text("de") for speech in speeches(60, seed=91)]
    written = ["" if index == 30 else text.replace("der ", "") for index, text in enumerate(texts)]
    steps = tuple(Step(10 * index + 9, f" {text}") for index, text in enumerate(written))
    segments = tuple((10.0 * index, 8.0) for index in range(60))
    talk = Utterance("t", AudioSource(""), "en", None, {"de": "\n".join(texts)}, segments)
    point = OperatingPoint("base", "single-turn", "offline", None)
    found = list(longform.sentences(Rollout(talk, "de", steps, point, (0.0,) * 60)))
    assert " ".join(one.text for one in found).split() == " ".join(written).split()
    assert sum(one.text == text for one, text in zip(found, written, strict=True)) >= 56
