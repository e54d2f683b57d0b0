"""From a stream's packets to its boundaries."""

import numpy as np
import soxr
from numpy.typing import ArrayLike

from earvox.audio import RATE
from earvox.audio.decoding import MAX_RATE, MIN_RATE
from earvox.decoding.boundaries import Boundary, Cutter
from earvox.decoding.segments import Segmenter
from earvox.decoding.session import Setup
from earvox.errors import UserError


class Ear:
    def __init__(self, setup: Setup, rate: int = RATE) -> None:
        block, longest = setup.block_seconds, setup.segment_seconds
        self._cutter = Segmenter(block, longest) if longest else Cutter(block)
        self._resampler = None if check_rate(rate) == RATE else soxr.ResampleStream(rate, RATE, 1)

    def push(self, samples: np.ndarray) -> list[Boundary]:
        resampler = self._resampler
        return self._cutter.push(resampler.resample_chunk(samples) if resampler else samples)

    def flush(self) -> list[Boundary]:
        """The last of these is final. Further audio starts a new sentence."""
        rest = np.zeros(0, np.float32)
        if self._resampler:
            rest = self._resampler.resample_chunk(rest, last=True)
            self._resampler.clear()
        return self._cutter.push(rest) + self._cutter.flush()


def check_rate(rate: int) -> int:
    if not MIN_RATE <= rate <= MAX_RATE:
        raise UserError(f"the sample rate, {rate} Hz, is outside {MIN_RATE} to {MAX_RATE} Hz")
    return rate


def as_samples(packet: ArrayLike) -> np.ndarray:
    samples = np.asarray(packet)
    if samples.dtype == np.int16:
        samples = samples / np.float32(32768)
    if samples.ndim != 1 or samples.dtype.kind != "f":
        raise UserError(
            f"audio must be one channel of floats or int16, not {samples.dtype} {samples.shape}"
        )
    if not np.isfinite(samples).all():
        raise UserError("the audio holds samples that are not finite numbers")
    return samples.astype(np.float32, copy=False)
