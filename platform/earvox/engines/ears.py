"""A model's speech encoder on its own, giving the states of whole histories from a cache."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence
from itertools import accumulate
from typing import Protocol

import torch
from cachetools import LRUCache
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from earvox.blocks import Block
from earvox.engines.encoder import CachedEncoder, states_cache
from earvox.engines.precision import dtype_for
from earvox.models import onednn
from earvox.models.bestow import conformer
from earvox.models.bestow.conformer import Carry, Conformer
from earvox.models.omni import Omni

History = Sequence[Block]
CACHE_BLOCKS = 2**15
CARRY_BYTES = {"cpu": 2**28, "cuda": 2**31}  # A stream has one carry, of 7 MB at the paper's size.


class Ears(Protocol):
    width: int

    def __call__(self, histories: Sequence[History]) -> Tensor:
        """(histories, frames, width), padded, in float32."""

    def frames(self, block: Block) -> int: ...


class TowerEars:
    def __init__(self, family: Omni, device: str) -> None:
        tower = family.load_tower(dtype=dtype_for(device), device_map=device)
        onednn.speed_up(tower)
        self._encoder = CachedEncoder(family, tower, torch.device(device))
        self.width, self.frames = tower.audio_tower.proj.out_features, family.prompter.width

    def __call__(self, histories: Sequence[History]) -> Tensor:
        states = iter(self._encoder([block for history in histories for block in history]))
        rows = [torch.cat([next(states) for _ in history]) for history in histories]
        return pad_sequence(rows, batch_first=True).float()


class ConformerEars:
    """A block's states depend on those before it, so they are kept by the history's name."""

    def __init__(self, encoder: Conformer) -> None:
        onednn.speed_up(encoder)
        self._encoder, self.width, self.frames = encoder, encoder.width, conformer.frames
        self._states = states_cache(CACHE_BLOCKS)
        like = encoder.start()
        size = like.attended.nbytes + like.convolved.nbytes + like.samples.nbytes
        self._carries = LRUCache[str, Carry](CARRY_BYTES[like.attended.device.type] // size)
        self.seconds = 0.0  # encoded so far

    def __call__(self, histories: Sequence[History]) -> Tensor:
        named = [list(accumulate((block.key for block in h), _joined)) for h in histories]
        states = {n: self._states[n] for names in named for n in names if n in self._states}
        carries = {"": self._encoder.start()}
        # By its place in a history and its length: each name with its parent's and its block.
        work: dict[tuple[int, int], dict[str, tuple[str, Block]]] = defaultdict(dict)
        for names, history in zip(named, histories, strict=True):
            parents = ["", *names]
            first = next((i for i, name in enumerate(names) if name not in states), len(names))
            if first < len(names) and parents[first] not in carries:
                if carry := self._carries.pop(parents[first], None):
                    carries[parents[first]] = carry
                else:
                    first = 0
            for wave, at in enumerate(range(first, len(names))):
                work[wave, self.frames(history[at])][names[at]] = parents[at], history[at]
        for _, batch in sorted(work.items()):
            before, blocks = zip(*((carries[p], b) for p, b in batch.values()), strict=True)
            for name, (own, carry) in zip(batch, self._encoder.step(before, blocks), strict=True):
                states[name] = self._states[name] = own
                carries[name] = carry
            self.seconds += sum(block.seconds for block in blocks)
        self._carries.update({n[-1]: carries[n[-1]] for n in named if n[-1] in carries})
        return pad_sequence([torch.cat([states[n] for n in names]) for names in named], True)


def _joined(parent: str, key: str) -> str:
    return hashlib.sha256(f"{parent}{key}".encode()).hexdigest()
