"""Log-mel frames as Whisper's feature extractor computes them, batched and on any device."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch
from torch import Tensor
from transformers.audio_utils import mel_filter_bank

from earvox.audio import RATE
from earvox.blocks import Block
from earvox.prompts import HOP

WINDOW = 400  # samples


def filters(size: int, bins: int) -> Tensor:
    """(frequencies, bins), for a transform of `size` samples."""
    bank = mel_filter_bank(size // 2 + 1, bins, 0, RATE / 2, RATE, "slaney", "slaney")
    return torch.from_numpy(bank).float()


@cache
def _constants(bins: int, device: torch.device) -> tuple[Tensor, Tensor]:
    return torch.hann_window(WINDOW, device=device), filters(WINDOW, bins).to(device)


def log_mel(blocks: Sequence[Block], bins: int, frames: int, device: torch.device) -> Tensor:
    """(blocks, bins, frames), each block padded with silence and scaled on its own."""
    padded = np.zeros((len(blocks), frames * HOP), np.float32)
    for row, block in zip(padded, blocks, strict=True):
        row[: len(block.samples)] = block.samples
    (window, bank), samples = _constants(bins, device), torch.from_numpy(padded).to(device)
    spectrum = torch.stft(samples, WINDOW, HOP, window=window, return_complex=True)[..., :frames]
    # `abs` would take each magnitude's root, which costs more than the transform.
    power = ((spectrum.real.square() + spectrum.imag.square()).mT @ bank).mT
    level = power.clamp(min=1e-10).log10()
    floor = level.amax((1, 2), keepdim=True) - 8
    return (torch.maximum(level, floor) + 4) / 4
