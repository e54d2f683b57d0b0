"""Whisper's encoder on a CPU, over all of its padding or a sample of it.

It always reads 30 s, of which a live prefix leaves most empty, and without that padding it makes
up text. Neighbouring positions of it are nearly alike, so one can stand for several.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from earvox.models import onednn

NEAR, LAST = 25, 2  # positions that are all kept: after the audio, and at the window's end


def encode(encoder: Any, mel: Tensor, heard: int, stride: int) -> Tensor:
    """The whole window's states, from the `heard` positions and one in `stride` of the others."""
    places = torch.arange(mel.shape[1] // 2)
    first, end = heard + NEAR, len(places) - LAST
    middles = (end - 1 - (end - 1 - places) // stride * stride - stride // 2).clamp(min=first)
    stand_ins = torch.where((places >= first) & (places < end), middles, places)
    kept, spread, counts = stand_ins.unique_consecutive(return_inverse=True, return_counts=True)
    x = _convolve(encoder.conv2, _convolve(encoder.conv1, mel.T, slice(None)), 2 * kept)
    x, bias = x + encoder.embed_positions.weight[kept], counts.log()
    for layer in encoder.layers:
        x += _attend(layer.self_attn, layer.self_attn_layer_norm(x), bias)
        x += layer.fc2(F.gelu(layer.fc1(layer.final_layer_norm(x))))
    return encoder.layer_norm(x)[spread]


def _convolve(conv: Any, x: Tensor, places: Tensor | slice) -> Tensor:
    windows = F.pad(x, (0, 0, 1, 1)).unfold(0, 3, 1)[places].flatten(1)
    return F.gelu(onednn.linear(windows, conv.weight.flatten(1), conv.bias))


def _attend(attention: Any, x: Tensor, bias: Tensor) -> Tensor:
    """With its `bias`, a position draws the attention of all those that it stands for."""
    q, k, v = (
        project(x).split(attention.head_dim, 1)
        for project in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    mixed = []
    for queries, keys, values in zip(q, k, v, strict=True):
        weights = onednn.linear(queries * attention.scaling, keys.contiguous(), bias)
        mixed.append(onednn.linear(torch.softmax(weights, -1, out=weights), values.contiguous().T))
    return attention.out_proj(torch.cat(mixed, 1))
