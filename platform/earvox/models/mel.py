"""Log-mel frames as Whisper's feature extractor computes them, batched and on any device."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor
from torchaudio.transforms import MelSpectrogram

from earvox.audio import RATE
from earvox.blocks import Block
from earvox.prompts import HOP


@cache
def _transform(bins: int, device: torch.device) -> MelSpectrogram:
    return MelSpectrogram(
        RATE, n_fft=400, hop_length=HOP, n_mels=bins, norm="slaney", mel_scale="slaney"
    ).to(device)


def log_mel(blocks: Sequence[Block], bins: int, frames: int, device: torch.device) -> Tensor:
    """(blocks, bins, frames), each block padded with silence and scaled on its own."""
    padded = np.zeros((len(blocks), frames * HOP), np.float32)
    for row, block in zip(padded, blocks, strict=True):
        row[: len(block.samples)] = block.samples
    power = _transform(bins, device)(torch.from_numpy(padded).to(device))[..., :frames]
    level = power.clamp(min=1e-10).log10()
    floor = level.amax((1, 2), keepdim=True) - 8
    return (torch.maximum(level, floor) + 4) / 4
