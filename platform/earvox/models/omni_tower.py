"""Qwen2.5-Omni's audio tower, with all of its 2 s chunks in one attention call."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from earvox.prompts import audio_tokens

CHUNK_FRAMES = 200  # The tower attends within chunks of this many mel frames only.


def encode(tower: Any, mel: Tensor, frames: Tensor) -> Tensor:
    """All chunks' audio tokens in a row.

    `mel` is (chunks, bins, at most CHUNK_FRAMES), and zero after each chunk's `frames`.
    """
    steps = torch.arange(mel.shape[-1], device=mel.device)
    x = F.gelu(tower.conv1(mel)) * (steps < frames[:, None])[:, None]
    x = F.gelu(tower.conv2(x)).mT.contiguous()
    length = x.shape[1]
    x = x + tower.positional_embedding.positional_embedding[:length].to(x.dtype)
    heard = (steps[:length] < (frames[:, None] + 1) // 2)[:, None, None]
    for layer in tower.layers:
        x = x + _attend(layer.self_attn, layer.self_attn_layer_norm(x), heard)
        x = x + layer.fc2(F.gelu(layer.fc1(layer.final_layer_norm(x))))
    pooled = (x[:, : length - 1 : 2] + x[:, 1::2]) / 2
    kept = pooled[steps[: length // 2] < audio_tokens(frames)[:, None]]
    return tower.proj(tower.ln_post(kept))


def _attend(attention: Any, x: Tensor, heard: Tensor) -> Tensor:
    q, k, v = (
        project(x).unflatten(-1, (attention.num_heads, -1)).transpose(1, 2)
        for project in (attention.q_proj, attention.k_proj, attention.v_proj)
    )
    mixed = F.scaled_dot_product_attention(q, k, v, heard)
    return attention.out_proj(mixed.transpose(1, 2).flatten(2))
