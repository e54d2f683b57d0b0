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
        needed, places = np.unique(pack.predicting, return_inverse=True)
        attention = _TreeAttention(pack, states, x, needed, self._family.cache_shape.layers - 1)
        hidden = self._family.forward(self.model, x, attention)[torch.as_tensor(places).to(device)]
        logits = self.model.get_output_embeddings()(hidden).float()
        return F.cross_entropy(logits, torch.tensor(pack.labels, device=device), reduction="sum")


class _TreeAttention:
    """Each group attends on its own, so that nothing is padded.

    No layer reads the last one's states, so it computes only those that are `needed` for the loss.
    """

    def __init__(
        self, pack: Pack, states: States, like: Tensor, needed: np.ndarray, last_layer: int
    ) -> None:
        def put(array: Any) -> Tensor:
            return torch.as_tensor(array, device=like.device)

        groups = [group for group in pack.groups if group.own]
        self.positions, self._last_layer = put(pack.positions), last_layer
        self._nodes = put(np.concatenate([group.nodes for group in groups]))
        self._sizes, self._own = [len(g.nodes) for g in groups], [g.own for g in groups]
        self._masks = [None if g.visible is None else put(g.visible) for g in groups]
        self._audio = [states[g.attended].to(like) for g in groups if g.attended is not None]
        by_group = np.split(needed, np.searchsorted(needed, np.cumsum(self._own)[:-1]))
        self._needed = put(needed)
        self._last_masks = [put(g.seen_from(n)) for g, n in zip(groups, by_group, strict=True)]

    def attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        # Not every kernel that takes a mask lets heads share keys.
        keys, values = (
            _split(t.repeat_interleave(q.shape[1] // t.shape[1], 1), self._nodes, self._sizes)
            for t in (k, v)
        )
        if layer == self._last_layer:
            self._masks, self._own = [*self._last_masks], list(map(len, self._last_masks))
            queries = _split(q, self._needed, self._own)
        else:
            queries = _split(q, self._nodes, self._sizes)
        groups = zip(queries, keys, values, self._masks, self._own, strict=True)
        mixed = [
            F.scaled_dot_product_attention(q, k, v, mask, is_causal=mask is None)[0, :, -own:]
            for q, k, v, mask, own in groups
        ]
        return torch.cat([part.transpose(0, 1) for part in mixed])

    def kept(self, layer: int, x: Tensor) -> Tensor:
        return x[self._needed] if layer == self._last_layer else x

    def attend_audio(self, q: Tensor) -> Tensor:
        parts = zip(q.split(self._own), self._audio, strict=True)
        return torch.cat([(part @ audio.T).softmax(-1) @ audio for part, audio in parts])


def _split(packed: Tensor, nodes: Tensor, sizes: list[int]) -> tuple[Tensor, ...]:
    """From (tokens, heads, size) to a (1, heads, nodes, size) for each group."""
    return packed.index_select(0, nodes).transpose(0, 1)[None].split(sizes, 2)
