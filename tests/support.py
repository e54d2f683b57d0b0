"""Helpers that several test modules share."""

import json
import os
import random
import socket
import subprocess
import sys
import time
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest

ROOT = Path(__file__).parents[1]
EARVOX = [str(Path(sys.executable).with_name("earvox"))]
QUIET_CHROMIUM = ["--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync"]
QUIET_CHROMIUM += ["--disable-component-update", "--disable-background-networking"]


def require(module):
    """Skip without an optional package, except in CI, which has to have them all."""
    if not find_spec(module):
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{module} is not installed")


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.1)


def speeches(count, seed, clauses=None):
    from earvox.miniature.speech import speak

    rng = random.Random(seed)
    return [speak(rng, clauses) for _ in range(count)]


def tasks(recordings, languages, block_seconds=2.0):
    from earvox.blocks import cut
    from earvox.prompts import Pair
    from earvox.records import AudioSource, Utterance
    from earvox.synthesis.anchor import Task

    return [
        Task(Utterance(str(i), AudioSource("")), Pair("en", to), cut(samples, block_seconds))
        for i, samples in enumerate(recordings)
        for to in languages
    ]


def earvox(*arguments, status=0, **options):
    """Run the installed command as a user would."""
    command = [*EARVOX, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, **options)
    assert done.returncode == status, done.stderr
    return done


def refusal(capsys, *arguments):
    """The one line with which the command refuses these arguments."""
    from earvox.cli import main

    with pytest.raises(SystemExit) as stop:
        main([str(argument) for argument in arguments])
    out, err = capsys.readouterr()
    assert (stop.value.code, out) == (2, "")
    (line,) = err.splitlines()
    return line


def rows(folder):
    import pyarrow.parquet as pq

    return pq.read_table(Path(folder, "traces")).to_pylist()


def json_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


def survivors(processes, seconds):
    """Those that still run after this long. A container may have nothing that reaps orphans."""

    def runs(process):
        try:
            return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False

    deadline = time.monotonic() + seconds
    while (alive := list(filter(runs, processes))) and time.monotonic() < deadline:
        time.sleep(0.2)
    return alive


def translator_on(engine, model="miniature", **options):
    """A translator over an engine that the test session has loaded already."""
    from earvox import Translator

    translator = Translator(model, **options)
    translator.engine = engine
    return translator


def whole(translator, samples, to, vad=False, **options):
    session = translator.session(to, vad=vad, **options)
    return session.push(samples) + session.finish()


def random_adapter(folder, model, targets, seed=0, strength=0.03, **card):
    """An adapter as stock PEFT saves it. Returns the PEFT model."""
    import peft
    import torch

    torch.manual_seed(seed)
    adapted = peft.get_peft_model(model, peft.LoraConfig(r=4, lora_alpha=8, target_modules=targets))
    for name, weight in adapted.named_parameters():
        if "lora_B" in name:
            torch.nn.init.normal_(weight, std=strength)
    adapted.save_pretrained(folder, save_embedding_layers=False)
    if card:
        Path(folder, "earvox.json").write_text(json.dumps(card))
    return adapted


def miniature_adapter(folder, **options):
    import torch

    from earvox.models.checkpoint import find

    model = find("miniature").family().load(dtype=torch.float32)
    return random_adapter(folder, model, r"model\.layers\..*_proj", **options)


def true_chain(speech, to):
    from earvox.alignment import times
    from earvox.miniature.times import said
    from earvox.records import AudioSource, Utterance
    from earvox.text import units

    text, timed = speech.sentence.text(to), zip(speech.sentence.phrases, speech.spans, strict=True)
    ends = said(text, to, [phrase | {"end": end} for phrase, (_, end) in timed])
    utterance = Utterance("a", AudioSource(""), "en")
    return times.chain(utterance, to, units(text, to), ends, speech.samples, 0.16)
