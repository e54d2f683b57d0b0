"""Runs inside each vLLM worker, as its worker extension.

It works at the model's own two ends, audio in and logits out, because those are the same under
vLLM's CPU and GPU model runners, whose logits processors are not.
"""

import pickle
from typing import Any

import torch
from torch import Tensor
from vllm.model_executor.layers.logits_processor import LogitsProcessor

from earvox.blocks import Block
from earvox.engines.encoder import CachedEncoder


class Extension:
    get_model: Any  # the worker's

    def earvox_attach(self, pickled_checkpoint: bytes) -> None:
        family, model = pickle.loads(pickled_checkpoint).family(), self.get_model()
        # vLLM's LoRA layers expect a row for each decoder token, which those on audio do not get.
        for name, module in list(model.named_modules()):
            on_audio = name.startswith(family.audio_encoder) or name.endswith(".kv_proj")
            if on_audio and hasattr(module, "base_layer"):
                model.set_submodule(name, module.base_layer)
            if isinstance(module, LogitsProcessor):  # In bfloat16, margins move in steps of 1/8.
                module.head_dtype = torch.float32
        device = next(model.parameters()).device
        masked = torch.tensor(family.prompter.vocabulary.masked, device=device)
        self._earvox_encoder = encoder = CachedEncoder(family, model, device)
        unmasked_logits = model.compute_logits

        def embed_multimodal(samples: Tensor | list[Tensor], **_: Any) -> list[Tensor]:
            return encoder([Block(row.cpu().numpy()) for row in samples])

        def compute_logits(*args: Any, **options: Any) -> Tensor | None:
            logits = unmasked_logits(*args, **options)  # None on all but one tensor-parallel rank
            return None if logits is None else logits.index_fill_(-1, masked, -torch.inf)

        model.embed_multimodal, model.compute_logits = embed_multimodal, compute_logits
        if hasattr(model, "get_mrope_input_positions"):
            model.get_mrope_input_positions = _plain_positions

    def earvox_encoded_seconds(self) -> float:
        return self._earvox_encoder.seconds


def _plain_positions(tokens: list[int], *_: Any, **__: Any) -> tuple[Tensor, int]:
    """With no images, Omni's three axes are equal. vLLM would work that out block by block."""
    return torch.arange(len(tokens)).expand(3, -1), 0
