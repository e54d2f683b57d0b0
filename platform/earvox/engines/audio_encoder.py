"""A model's audio encoder alone, whose states training stores."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch

from earvox.blocks import Block
from earvox.engine import Work
from earvox.engines.encoder import CachedEncoder
from earvox.models.family import Family


class AudioEncoder:
    def __init__(self, family: Family, model: Any) -> None:
        self.prompter = family.prompter
        model.set_submodule(family.decoder_layers, torch.nn.Identity())
        self._encoder = CachedEncoder(family, model, model.device)

    @torch.inference_mode()
    def __call__(self, blocks: Sequence[Block]) -> list[np.ndarray]:
        """Each block's states, a row of bytes for each, since numpy has no bfloat16."""
        return [states.cpu().view(torch.uint8).numpy() for states in self._encoder(blocks)]

    def work(self) -> Work:
        return Work(self._encoder.seconds)
