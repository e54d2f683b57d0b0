"""A recording with the times of its translation, and with pauses and leading noise mixed in."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from earvox.audio import RATE
from earvox.records import Trace
from earvox.text import units

Noise = Callable[[np.random.Generator, int], np.ndarray]
LEVELS_DB = (-50, -8)  # of the noise, relative to the recording
MUTE_SHARE = 0.1  # of takes, whose noise is digital silence
THROUGHOUT_SHARE = 0.2  # of takes, whose noise goes on under the speech
# Of takes. Their gaps are whole steps of the trace, which leaves its times as exact as they were.
ON_GRID_SHARE = 0.4
SPEECH_DB = -30  # below the loudest frame
_FRAME = 320
_SEARCHED_FRAMES = 60  # for the quietest place, where a pause goes


class Take(NamedTuple):
    """Times are in samples. A unit fell due after its `earliest`, and by its `latest`."""

    draw: int  # its place in the order of training
    language: str
    samples: np.ndarray
    units: list[str]
    earliest: np.ndarray
    latest: np.ndarray  # infinite for those that wait for the end
    onset: int  # of the speech
    gaps: list[tuple[int, int]]  # where there is only noise


def take(draw: int, trace: Trace, samples: np.ndarray) -> Take:
    texts, earliest, latest, before = [], [], [], 0.0
    for step in trace.steps:
        own = units(step.text, trace.target_language)
        end = np.inf if step is trace.steps[-1] else round(step.end_seconds * RATE)
        texts += own
        earliest += [before] * len(own)
        latest += [end] * len(own)
        before = end
    power = _power(samples)
    onset = int(np.argmax(power >= power.max() * 10 ** (SPEECH_DB / 10))) * _FRAME
    times = np.array(earliest, float), np.array(latest, float)
    return Take(draw, trace.target_language, samples, texts, *times, onset, [])


def _power(samples: np.ndarray) -> np.ndarray:
    frames = np.pad(samples, (0, -len(samples) % _FRAME)).reshape(-1, _FRAME)
    return np.einsum("ij,ij->i", frames, frames) / _FRAME


def roughened(clean: Take, added: int, step: int, noise: Noise, rng: np.random.Generator) -> Take:
    """Longer by about `added` samples. `step` is the length of the trace's steps."""
    if not added:
        return clean
    power = _power(clean.samples)
    lead = round(added * rng.choice([0, 1, 1, rng.random()]))
    first = rng.integers(clean.onset // _FRAME, len(power))
    quiet = (first + int(power[first : first + _SEARCHED_FRAMES].argmin())) * _FRAME
    gaps = [(int(quiet), added - lead), (0, lead)]
    if rng.random() < ON_GRID_SHARE:
        gaps = [(at, round(count / step) * step) for at, count in gaps]
    for at, count in gaps:
        clean = _with_gap(clean, at, count) if count else clean
    level = (
        np.sqrt(power.mean()) * 10 ** (rng.uniform(*LEVELS_DB) / 20) * (rng.random() > MUTE_SHARE)
    )
    samples, throughout = clean.samples.copy(), rng.random() < THROUGHOUT_SHARE
    for start, end in [(0, len(samples))] if throughout else clean.gaps:
        sound = noise(rng, end - start)
        samples[start:end] += sound * (level / max(1e-9, np.sqrt(np.mean(np.square(sound)))))
    return clean._replace(samples=samples)


def _with_gap(old: Take, at: int, count: int) -> Take:
    samples = np.concatenate([old.samples[:at], np.zeros(count, np.float32), old.samples[at:]])
    return old._replace(
        samples=samples,
        earliest=old.earliest + count * (old.earliest >= at),
        latest=old.latest + count * (old.latest > at),
        onset=old.onset + count * (old.onset >= at),
        gaps=[(at, at + count), *((a + count, b + count) for a, b in old.gaps)],
    )
