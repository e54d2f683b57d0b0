"""Prompts in the form that vLLM's scheduler takes, past its per-request audio processing."""

from typing import Any

import numpy as np
import torch
from vllm.inputs.engine import mm_input
from vllm.multimodal.inputs import (
    MultiModalBatchedField,
    MultiModalFieldElem,
    MultiModalKwargsItem,
    MultiModalKwargsItems,
    PlaceholderRange,
)

from earvox.blocks import Block
from earvox.models.family import Family
from earvox.prompts import Prompt, mel_frames

_ON_CPU = MultiModalBatchedField(keep_on_cpu=True)


class Inputs:
    """Converts one call's prompts, each block once."""

    def __init__(self, family: Family) -> None:
        self._family = family
        self._items: dict[str, MultiModalKwargsItem] = {}

    def __call__(self, prompt: Prompt) -> Any:
        family = self._family
        tokens: list[int] = []
        blocks, ranges = [], []
        for item in prompt:
            if isinstance(item, Block):
                width = family.prompter.width(item)
                blocks.append(item)
                ranges.append(PlaceholderRange(len(tokens), width or family.encoder_positions))
                tokens += [family.audio_token] * width
            else:
                tokens.append(item)
        items = MultiModalKwargsItems({"audio": [self._item(block) for block in blocks]})
        decoder = mm_input(tokens, items, {"audio": [b.key for b in blocks]}, {"audio": ranges})
        if not family.encoder_positions:
            return decoder
        encoder = {"type": "token", "prompt_token_ids": [0] * family.encoder_positions}
        return {"type": "enc_dec", "encoder_prompt": encoder, "decoder_prompt": decoder}

    def _item(self, block: Block) -> MultiModalKwargsItem:
        if block.key not in self._items:
            # The worker extension encodes the samples. vLLM counts positions from the frames.
            samples = torch.from_numpy(np.require(block.samples, requirements=["C", "W"]))
            frames = torch.tensor(mel_frames(block))
            fields = {
                # What is kept on the CPU goes to every worker with each request, even if cached.
                "samples": MultiModalFieldElem(samples, MultiModalBatchedField()),
                "audio_feature_lengths": MultiModalFieldElem(frames, _ON_CPU),
            }
            self._items[block.key] = MultiModalKwargsItem(fields)
        return self._items[block.key]
