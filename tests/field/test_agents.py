"""The real SimulEval and simulstream, driving earvox."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from earvox import audio
from earvox.miniature.speech import write_corpus
from earvox.records import AudioSource
from earvox.text import units
from support import earvox, json_lines, require, translator_on, whole


def tool(name, *arguments):
    command = [str(Path(sys.executable).with_name(name)), *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr


@pytest.fixture(params=["de", "zh"])
def case(request, tmp_path, transformers_engine):
    """A language, and our own steps for each file that source.txt lists."""
    write_corpus(tmp_path, 3, seed=80)
    files = sorted(tmp_path.glob("*.wav"))
    (tmp_path / "source.txt").write_text("".join(f"{file}\n" for file in files))
    translator, to = translator_on(transformers_engine), request.param
    return to, [whole(translator, audio.load(AudioSource(str(file))), to) for file in files]


def test_simuleval_gets_our_text_at_our_times(case, tmp_path):
    require("simuleval")
    to, traces = case
    (tmp_path / "target.txt").write_text("a reference\n" * 3)
    tool(
        "simuleval",
        *("--agent-class", "earvox.integrations.simuleval_agent.EarvoxAgent"),
        *("--earvox-model", "miniature", "--earvox-to", to, "--source-segment-size", 500),
        *("--source", tmp_path / "source.txt", "--target", tmp_path / "target.txt"),
        *("--eval-latency-unit", "char" if to == "zh" else "word", "--output", tmp_path / "out"),
    )
    for instance, steps in zip(json_lines(tmp_path / "out" / "instances.log"), traces, strict=True):
        assert instance["prediction"] == "".join(step.text for step in steps) != ""
        delays = [1000 * step.end_seconds for step in steps for _ in units(step.text, to)]
        assert instance["delays"] == pytest.approx(delays)


def test_simulstream_gets_our_text_at_our_times(case, tmp_path):
    require("simulstream")
    to, traces = case
    config = {
        "type": "earvox.integrations.simulstream_processor.EarvoxProcessor",
        "model": "miniature",
    }
    (tmp_path / "processor.yaml").write_text(json.dumps(config))
    tool(
        "simulstream_inference",
        *("--speech-processor-config", tmp_path / "processor.yaml", "--tgt-lang", to),
        *("--wav-list-file", tmp_path / "source.txt", "--metrics-log-file", tmp_path / "log.jsonl"),
    )
    logged = [line for line in json_lines(tmp_path / "log.jsonl") if line.get("generated_tokens")]
    written = [(n, step) for n, steps in enumerate(traces) for step in steps if step.text]
    for line, (number, step) in zip(logged, written, strict=True):
        assert (line["id"], line["deleted_tokens"]) == (number, [])
        assert line["generated_tokens"] == [unit.strip() for unit in units(step.text, to)]
        assert line["total_audio_processed"] == pytest.approx(step.end_seconds)


def test_the_fields_scorers_give_our_figures_on_a_real_sweep(tmp_path, check_parity):
    manifest = write_corpus(tmp_path / "corpus", 12, seed=81)
    options = [
        "--model",
        "miniature",
        "--to",
        "de,zh",
        "--policy",
        "suffix-deletion=2",
        "--no-comet",
    ]
    earvox("sweep", manifest, *options, "--out", tmp_path / "sweep")
    assert check_parity(tmp_path / "sweep") >= 30
