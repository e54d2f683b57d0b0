"""Noise in front of speech, as when a microphone opens early (SilFleurs)."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from earvox import audio
from earvox.corpora import read_corpora
from earvox.errors import BadRecord, UserError
from earvox.records import AudioSource, Utterance

LEVEL_DB = -20  # relative to the utterance's RMS
NOISE_SECONDS = 120  # read from each noise file
_LOWEST_HERTZ = 50


@dataclass(frozen=True)
class LeadIn:
    seconds: float = 0.0
    seed: int = 0
    recordings: Sequence[str] = ()  # With none, the noise is generated.

    def before(self, name: str, samples: np.ndarray) -> np.ndarray:
        """`samples` after noise that depends only on the seed and the utterance's id."""
        count = round(self.seconds * audio.RATE)
        if not count:
            return samples
        rng = np.random.default_rng([self.seed, zlib.crc32(name.encode())])
        noise = recorded(self.recordings, rng, count) if self.recordings else _pink(rng, count)
        gain = 10 ** (LEVEL_DB / 20) * _rms(samples) / _rms(noise)
        return np.concatenate([(gain * noise).astype(np.float32), samples])


def noise_files(corpus: str) -> list[str]:
    """Raises UserError now if none has noise in it."""
    uris = [record.audio.uri for record in read_corpora([corpus]) if isinstance(record, Utterance)]
    recorded(uris, np.random.default_rng(0), 1)
    return uris


def recorded(uris: Sequence[str], rng: np.random.Generator, count: int) -> np.ndarray:
    for index in rng.permutation(len(uris)):
        if (sounding := np.flatnonzero(recording := _load(uris[index]))).size:
            start = rng.choice(sounding)
            return recording.take(np.arange(start, start + count), mode="wrap")
    raise UserError("every recording in --noise is silent or unreadable; use other ones")


@lru_cache(maxsize=16)
def _load(uri: str) -> np.ndarray:
    try:
        return audio.load(AudioSource(uri, duration_seconds=NOISE_SECONDS))
    except BadRecord:
        return np.zeros(0, np.float32)


def _pink(rng: np.random.Generator, count: int) -> np.ndarray:
    hertz = np.maximum(np.fft.rfftfreq(count, 1 / audio.RATE), _LOWEST_HERTZ)
    return np.fft.irfft(np.fft.rfft(rng.standard_normal(count)) / np.sqrt(hertz), count)


def _rms(samples: np.ndarray) -> float:
    return float(np.sqrt(np.mean(np.square(samples, dtype=np.float64))))
