"""Sweep folders with known traces, written without a model."""

import random

import pyarrow as pa
import pyarrow.parquet as pq

from earvox import traces
from earvox.metrics import comet_scores
from earvox.records import AudioSource, OperatingPoint, Rollout, Step, Utterance
from earvox.runs.folder import RunFolder
from earvox.runs.shard import Ledger, Shard

WORDS = ["eins", "zwei", "drei", "vier", "fünf", "sechs", "sieben", "acht", "neun", "zehn"]


def rollout(name, texts, reference, value=0.0, *, language="de", start=0.0, offline=None, **point):
    """One step every two seconds, each taking 0.3 s to compute."""
    references = {} if reference is None else {language: reference}
    utterance = Utterance(name, AudioSource("/a.wav"), "en", f"said in {name}", references)
    steps = tuple(Step(2.0 * (n + 1), text) for n, text in enumerate(texts))
    named = {"adapter": "base", "protocol": "single-turn", "policy": "confidence"} | point
    point = OperatingPoint(value=value, **named)
    return Rollout(utterance, language, steps, point, (0.3,) * len(steps), start, offline)


def curve(waits, *, utterances=20, errors=0.3, seed=0, **options):
    """Four blocks of two words. Value v waits v blocks: LAAL is 1.57 s at 0 and 3.6 s at 1."""
    found = []
    for number in range(utterances):
        words = random.Random(number).choices(WORDS, k=8)
        for wait in waits:
            chance = random.Random(f"{seed} {number} {wait}")
            said = [w if chance.random() >= errors / (1 + wait) else "äh" for w in words]
            texts = [""] * 4
            for place, word in enumerate(said):
                texts[min(3, place // 2 + wait)] += f" {word}" if place else word
            found.append(rollout(f"u{number}", texts, " ".join(words), float(wait), **options))
    return found


def write_sweep(path, rollouts, **settings):
    folder = RunFolder(str(path))
    usual = {"corpora": ["talks.jsonl"], "model": "miniature", "block_seconds": 2.0, "lead_in": 0.0}
    record = {"model_revision": "abc123", "adapter_revisions": {"/runs/a/adapter": "d1g3st"}}
    folder.write_record({"command": "sweep", "settings": usual | settings, **record})
    folder.add(Shard(traces.rollout_table(rollouts), Ledger()))
    return folder


def add_comet(folder, rollouts, model="Unbabel/wmt22-comet-da"):
    """Scores that are a hundredth of each output's length."""
    scores = {}
    for one in rollouts:
        reference = one.utterance.references[one.target_language]
        texts = comet_scores.triple(one.utterance.transcript, one.text, reference)
        scores[texts] = len(one.text) / 100
    revision = model.replace("/", "-")
    comet_scores.add(folder, revision, scores)
    comet_scores.select(folder, model, revision)


def add_calibration(folder, positions, language="de", adapter="base"):
    """Each position is a probability, a label and whether it is early."""
    key = {"target_language": language, "adapter": adapter, "protocol": "single-turn"}
    rows = [key | dict(zip(("probability", "label", "early"), p, strict=True)) for p in positions]
    table = pa.Table.from_pylist(rows, traces.CALIBRATION)
    pq.write_table(table, folder.path("calibration.parquet"))
