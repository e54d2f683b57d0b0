"""transformers' cache-aware FastConformer, over whole recordings or a block at a time.

A frame attends to its own block and to a fixed number of frames before that, and all convolutions
look back only. So both ways give the same states, and no block's depend on a later one.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
import transformers as hf
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from earvox.blocks import Block
from earvox.models.mel import filters
from earvox.prompts import HOP

FFT, WINDOW, EMPHASIS, FLOOR = 512, 400, 0.97, 2**-24  # those of the published checkpoints
FRAME = 8 * HOP  # samples for each state
LEAD_FRAMES = 2  # of audio before a block, which its first state depends on
CPU_WINDOWS = 256  # are transformed at a time, which keeps them in the cache
_BRANCH_ENDS = ("linear2", "o_proj")
MEAN, SPREAD = -9.0, 4.0  # roughly, of the log-mel frames of speech


def frames(block: Block) -> int:
    return -(-len(block.samples) // FRAME)


class Carry(NamedTuple):
    """What a stream's next block needs of those before it."""

    samples: np.ndarray
    frames: int
    attended: Tensor  # (layers, 2, heads, left context, head size)
    convolved: Tensor  # (layers, width, kernel - 1)


class Conformer(nn.Module):
    def __init__(self, config: dict[str, Any], standardized: bool) -> None:
        super().__init__()
        self.config = hf.NemotronAsrStreamingEncoderConfig(**config, attn_implementation="sdpa")
        self.network = hf.NemotronAsrStreamingEncoder(self.config)
        self.width, self._left = self.config.hidden_size, self.config.sliding_window - 1
        self._standardized = standardized
        # Under the library's small initial weights, hardly any of the audio reaches the layers.
        for name, module in self.network.named_modules():
            if isinstance(module, nn.Linear | nn.Conv1d | nn.Conv2d):
                gain = (
                    1.3 if "subsampling" in name else 0.06 if name.endswith(_BRANCH_ENDS) else 0.6
                )
                nn.init.normal_(module.weight, std=gain * module.weight[0].numel() ** -0.5)

    def forward(self, recordings: Sequence[Sequence[Block]]) -> Tensor:
        """(recordings, frames, width), padded, under the mask that each one's blocks make."""
        x = self._subsampled([(self.start().samples, *map(_whole, r)) for r in recordings])
        starts, ends = np.zeros((2, *x.shape[:2], 1), np.int64)
        ends += 1  # Padding attends to the first frame.
        for row, blocks in enumerate(recordings):
            counts = list(map(frames, blocks))
            ends[row, : sum(counts), 0] = np.cumsum(counts).repeat(counts)
            starts[row, : sum(counts), 0] = (np.cumsum(counts) - counts).repeat(counts)
        keys = np.arange(x.shape[1])
        visible = (keys >= starts - self._left) & (keys < ends)
        return self._layers(x, torch.from_numpy(visible).to(x.device))

    def start(self) -> Carry:
        config, like = self.config, self.network.subsampling.linear.bias
        layers, heads = config.num_hidden_layers, config.num_attention_heads
        return Carry(
            np.zeros(LEAD_FRAMES * FRAME, np.float32),
            0,
            like.new_zeros(()).expand(layers, 2, heads, self._left, self.width // heads),
            like.new_zeros(()).expand(layers, self.width, config.conv_kernel_size - 1),
        )

    def step(self, carries: Sequence[Carry], blocks: Sequence[Block]) -> list[tuple[Tensor, Carry]]:
        """One more block of each stream. All have the same number of frames."""
        heard = [(c.samples, _whole(block)) for c, block in zip(carries, blocks, strict=True)]
        x = self._subsampled(heard)
        count, known = x.shape[1], torch.tensor([c.frames for c in carries], device=x.device)
        visible = torch.arange(-self._left, count, device=x.device) >= -known[:, None, None]
        past = _Attended([c.attended for c in carries]), _Convolved([c.convolved for c in carries])
        x = self._layers(x, visible, *past)
        tails = (np.concatenate(parts)[-LEAD_FRAMES * FRAME :].copy() for parts in heard)
        return [
            (states.clone(), Carry(tail, carry.frames + count, attended.clone(), convolved.clone()))
            for states, tail, carry, attended, convolved in zip(
                x, tails, carries, past[0].held, past[1].held, strict=True
            )
        ]

    def _subsampled(self, rows: Sequence[Sequence[np.ndarray]]) -> Tensor:
        """Each row starts with its lead. Joined end to end, they need no padding."""
        weight = self.network.subsampling.linear.weight
        joined = np.concatenate([np.zeros(FFT, np.float32), *(p for row in rows for p in row)])
        mel = log_mel(torch.from_numpy(joined).to(weight.device), self.config.num_mel_bins)
        mel = (mel - MEAN) / SPREAD if self._standardized else mel
        # Output n ends with mel frame 8n, which ends with sample n * FRAME of the rows.
        x = self.network.subsampling(mel[None].to(weight.dtype))[0, 1:] * self.network.input_scale
        parts = x.split([sum(map(len, row)) // FRAME for row in rows])
        return pad_sequence([part[LEAD_FRAMES:] for part in parts], batch_first=True)

    def _layers(self, x: Tensor, visible: Tensor, attended: Any = None, past: Any = None) -> Tensor:
        positions = self.network.encode_positions(x, self._left if attended else 0)
        for layer in self.network.layers:
            x = layer(x, visible[:, None], None, positions, attended, past)
        return x


def _whole(block: Block) -> np.ndarray:
    return np.pad(block.samples, (0, -len(block.samples) % FRAME))


@cache
def _filters(bins: int, device: torch.device) -> tuple[Tensor, Tensor]:
    bank = filters(FFT, bins)
    window = F.pad(torch.hann_window(WINDOW, periodic=False), [(FFT - WINDOW) // 2] * 2)
    return window.to(device), bank.repeat_interleave(2, 0).to(device)  # for both complex parts


def log_mel(samples: Tensor, bins: int) -> Tensor:
    with torch.autocast(samples.device.type, enabled=False):
        window, bank = _filters(bins, samples.device)
        emphasized = torch.cat([samples[:1], samples[1:] - EMPHASIS * samples[:-1]])
        windows = emphasized.unfold(0, FFT, HOP)
        parts = windows.split(CPU_WINDOWS if samples.is_cpu else len(windows))
        spectra = (torch.view_as_real(torch.fft.rfft(part * window)) for part in parts)
        return (torch.cat([s.flatten(1).square() @ bank for s in spectra]) + FLOOR).log()


class _Attended:
    """Stands in for the library's key-value cache, for streams of different ages."""

    def __init__(self, streams: list[Tensor]) -> None:
        self.held = torch.stack(streams)

    def update(self, keys: Tensor, values: Tensor, layer: int) -> tuple[Tensor, ...]:
        both = torch.cat([self.held[:, layer], torch.stack([keys, values], 1)], 3)
        self.held[:, layer] = both[:, :, :, keys.shape[2] :]
        return both.unbind(1)


class _Convolved:
    """The same for its cache of the convolutions' inputs."""

    def __init__(self, streams: list[Tensor]) -> None:
        self.held = torch.stack(streams)

    def update(self, x: Tensor, name: str, _: nn.Module) -> Tensor:
        layer = int(name.removeprefix("conv."))
        both = torch.cat([self.held[:, layer], x], 2)
        self.held[:, layer] = both[:, :, x.shape[2] :]
        return both
