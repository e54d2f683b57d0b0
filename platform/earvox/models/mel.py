"""Log-mel frames as Whisper's feature extractor computes them, batched and on any device."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torchaudio.transforms import MelScale, Spectrogram

from earvox.audio import RATE
from earvox.blocks import Block
from earvox.prompts import HOP

WINDOW = 400  # samples


@cache
def _transforms(bins: int, device: torch.device) -> tuple[Spectrogram, MelScale]:
    scale = MelScale(bins, RATE, n_stft=WINDOW // 2 + 1, norm="slaney", mel_scale="slaney")
    return Spectrogram(WINDOW, hop_length=HOP, power=None).to(device), scale.to(device)


def log_mel(blocks: Sequence[Block], bins: int, frames: int, device: torch.device) -> Tensor:
    """(blocks, bins, frames), each block padded with silence and scaled on its own."""
    padded = np.zeros((len(blocks), frames * HOP), np.float32)
    for row, block in zip(padded, blocks, strict=True):
        row[: len(block.samples)] = block.samples
    spectrogram, scale = _transforms(bins, device)
    spectrum = spectrogram(torch.from_numpy(padded).to(device))[..., :frames]
    # MelSpectrogram would take each magnitude's root, which costs more than the transform.
    power = scale(spectrum.real.square() + spectrum.imag.square())
    level = power.clamp(min=1e-10).log10()
    floor = level.amax((1, 2), keepdim=True) - 8
    return (torch.maximum(level, floor) + 4) / 4
