"""Three Piper voices, each trained on public-domain recordings."""

from functools import cache
from pathlib import Path

import numpy as np
import soundfile
import soxr
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

from earvox.miniature.speech import RATE

REPOSITORY = "rhasspy/piper-voices"
VOICES = {
    "ljspeech": "en/en_US/ljspeech/medium/en_US-ljspeech-medium",
    "john": "en/en_US/john/medium/en_US-john-medium",
    "cori": "en/en_GB/cori/high/en_GB-cori-high",
}


def say(voice: str, text: str, length_scale: float = 1.0) -> np.ndarray:
    """One take, as 16 kHz samples. Piper is random, so every take differs."""
    piper = _load(voice)
    chunks = piper.synthesize(text, SynthesisConfig(length_scale=length_scale))
    samples = np.concatenate([chunk.audio_float_array for chunk in chunks])
    return soxr.resample(samples, piper.config.sample_rate, RATE).clip(-1, 1)


def write_opus(path: Path, samples: np.ndarray) -> None:
    soundfile.write(path, samples, RATE, subtype="OPUS")


@cache
def _load(voice: str) -> PiperVoice:
    model, config = (
        hf_hub_download(REPOSITORY, VOICES[voice] + suffix) for suffix in (".onnx", ".onnx.json")
    )
    return PiperVoice.load(model, config)
