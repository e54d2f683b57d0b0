"""Generated noise for training: hums, hisses and knocks, each of its own colour."""

import numpy as np

from earvox.audio import RATE

LOOP = 2**14  # samples, which repeat
_BINS = np.log(np.maximum(np.fft.rfftfreq(LOOP, 1 / RATE), 40) / 40)
_ENVELOPE_SAMPLES = 80


def generated(rng: np.random.Generator, count: int) -> np.ndarray:
    points = count // _ENVELOPE_SAMPLES + 1
    knots = rng.normal(0, rng.choice([0, 0.3, 1]), 2 + int(points * rng.uniform(0, 0.05)))
    swell = np.exp(np.interp(np.linspace(0, len(knots) - 1, points), range(len(knots)), knots))
    layers = [swell, *(_knocks(rng, points) for _ in range(rng.integers(3)))]
    return np.sum(
        [
            np.resize(_coloured(rng), count) * envelope.repeat(_ENVELOPE_SAMPLES)[:count]
            for envelope in layers
        ],
        axis=0,
    )


def _coloured(rng: np.random.Generator) -> np.ndarray:
    """A random slope, with broad bumps and a few ringing tones."""
    knots = rng.normal(0, rng.uniform(0, 1.5), rng.integers(3, 24))
    bumps = np.interp(_BINS, np.linspace(0, _BINS[-1], len(knots)), knots)
    gain = np.exp(bumps - rng.uniform(-0.4, 1.2) * _BINS)
    tones = rng.integers(len(gain), size=rng.choice([0, 0, 2, 8]))
    gain[tones] *= rng.uniform(5, 80)
    loop = np.fft.irfft(gain * np.exp(2j * np.pi * rng.random(len(gain))))
    return (loop / loop.std()).astype(np.float32)


def _knocks(rng: np.random.Generator, points: int) -> np.ndarray:
    hits = (rng.random(points) < rng.uniform(0.002, 0.02)) * np.exp(rng.normal(1.5, 1, points))
    return np.convolve(hits, np.exp(-np.arange(100) / rng.uniform(1, 30)))[:points]
