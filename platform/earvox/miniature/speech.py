"""Sentences of the small language, voiced from recorded phrases with exact timings."""

import json
import random
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import soundfile

from earvox.miniature.language import PHRASES, SOURCE, TARGETS, Sentence, sentence
from earvox.records import RATE

CLIPS = Path(__file__).with_name("clips.ogg")
CLIP_ENDS = CLIPS.with_suffix(".json")  # the sample at which each take ends
# Which takes a speaker uses, and how much longer the pauses are.
PACES = {"mixed": (slice(None), 1), "fast": (slice(0, None, 2), 0), "slow": (slice(1, None, 2), 4)}


@dataclass(frozen=True, slots=True)
class Speech:
    sentence: Sentence
    samples: np.ndarray
    spans: list[tuple[float, float]]  # start and end, in seconds, of each of the sentence's phrases


def speak(rng: random.Random, length: int | None = None, pace: str = "mixed") -> Speech:
    """Draw a sentence and voice it with random pauses, loudness and background noise."""
    takes, pausing = PACES[pace]
    drawn, voice = sentence(rng, length), rng.choice(_voices()[takes])
    parts, spans, end = [], [], 0
    for clause in drawn.clauses:
        for position, phrase in enumerate(clause.values()):
            pause = _silence(rng, 0, pausing * (0.1 if position else 0.5))
            clip = voice[phrase[SOURCE]]
            start, end = end + len(pause), end + len(pause) + len(clip)
            parts += [pause, clip]
            spans.append((start / RATE, end / RATE))
    parts.append(_silence(rng, 0.05, 0.4))
    return Speech(drawn, _roughen(np.concatenate(parts), rng), spans)


def write_corpus(folder: Path, count: int, seed: int, pace: str = "mixed") -> Path:
    """Write `count` WAV files and their manifest, and return the manifest's path."""
    folder.mkdir(parents=True, exist_ok=True)
    rng, manifest = random.Random(seed), folder / "manifest.jsonl"
    with manifest.open("w", encoding="utf-8") as lines:
        for index in range(count):
            speech, name = speak(rng, pace=pace), f"mini-{seed}-{index:05d}"
            soundfile.write(folder / f"{name}.wav", speech.samples, RATE)
            print(json.dumps(_manifest_row(name, speech), ensure_ascii=False), file=lines)
    return manifest


@cache
def _voices() -> list[dict[str, np.ndarray]]:
    """For each voice and pace, its take of every phrase."""
    audio, _ = soundfile.read(CLIPS, dtype="float32")
    takes = np.split(audio, json.loads(CLIP_ENDS.read_text())[:-1])
    count = len(takes) // len(PHRASES)
    return [dict(zip(PHRASES, takes[voice::count], strict=True)) for voice in range(count)]


def _silence(rng: random.Random, least_seconds: float, most_seconds: float) -> np.ndarray:
    return np.zeros(int(RATE * rng.uniform(least_seconds, most_seconds)), np.float32)


def _roughen(samples: np.ndarray, rng: random.Random) -> np.ndarray:
    gain = rng.uniform(0.2, 0.9)
    noise = np.random.default_rng(rng.getrandbits(32)).standard_normal(len(samples), np.float32)
    return samples * gain + noise * np.float32(10 ** rng.uniform(-4.5, -2.3))


def _manifest_row(name: str, speech: Speech) -> dict[str, object]:
    timed = zip(speech.sentence.phrases, speech.spans, strict=True)
    return {
        "id": name,
        "audio": f"{name}.wav",
        "transcript": speech.sentence.text(SOURCE),
        "references": {language: speech.sentence.text(language) for language in TARGETS},
        "phrases": [{"start": start, "end": end, **phrase} for phrase, (start, end) in timed],
    }
