"""The loss of packed rows, through a family's own forward pass."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from earvox.blocks import Block
from earvox.models.family import Family
from earvox.training.packing import AUDIO, Pack

States = Mapping[Block, Tensor]  # the audio encoder's


class PackedLoss(torch.nn.Module):
    def __init__(self, family: Family, model: Any) -> None:
        super().__init__()
        self._family, self.model = family, model

    def forward(self, pack: Pack, states: States, device: torch.device) -> Tensor:
        """Summed over the supervised tokens, which are the only ones that get logits."""
        tokens = torch.tensor(pack.tokens, device=device)
        x = self.model.get_input_embeddings()(tokens.clamp(min=0))
        if pack.blocks:
            heard = torch.cat([states[block] for block in pack.blocks]).to(x)
            x = x.masked_scatter((tokens == AUDIO)[:, None], heard)
        hidden = self._family.forward(self.model, x, _TreeAttention(pack, states, x))
        predicting = hidden[torch.tensor(pack.predicting, device=device)]
        logits = self.model.get_output_embeddings()(predicting).float()
        return F.cross_entropy(logits, torch.tensor(pack.labels, device=device), reduction="sum")


class _TreeAttention:
    """Each group attends on its own, so that nothing is padded."""

    def __init__(self, pack: Pack, states: States, like: Tensor) -> None:
        def put(array: Any) -> Tensor:
            return torch.as_tensor(array, device=like.device)

        groups = [group for group in pack.groups if group.own]
        self.positions = put(pack.positions)
        self._nodes = put(np.concatenate([group.nodes for group in groups]))
        self._sizes, self._own = [len(g.nodes) for g in groups], [g.own for g in groups]
        self._masks = [None if g.visible is None else put(g.visible) for g in groups]
        self._audio = [states[g.attended].to(like) for g in groups if g.attended is not None]

    def attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        # Not every kernel that takes a mask lets heads share keys.
        k, v = (t.repeat_interleave(q.shape[1] // t.shape[1], 1) for t in (k, v))
        parts = (
            t.index_select(0, self._nodes).transpose(0, 1)[None].split(self._sizes, 2)
            for t in (q, k, v)
        )
        mixed = [
            F.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)[0, :, -own:]
            for q, k, v, mask, own in zip(*parts, self._masks, self._own, strict=True)
        ]
        return torch.cat([part.transpose(0, 1) for part in mixed])

    def attend_audio(self, q: Tensor) -> Tensor:
        parts = zip(q.split(self._own), self._audio, strict=True)
        return torch.cat([(part @ audio.T).softmax(-1) @ audio for part, audio in parts])
