"""Adapters and checkpoints as files."""

import json
from collections.abc import Mapping

import safetensors.torch
from torch import Tensor

from earvox import storage, uris
from earvox.engines.lora import PEFT_PREFIX, trained_modules
from earvox.errors import UserError
from earvox.models.adapter import CARD, CONFIG, WEIGHTS, Card
from earvox.models.family import Family
from earvox.training.plan import Plan


def write_adapter(
    folder: str, weights: Mapping[str, Tensor], family: Family, plan: Plan, card: Card
) -> None:
    """Named as in the published checkpoint, which is what both PEFT and vLLM look for."""
    prefix = PEFT_PREFIX + family.checkpoint_prefix
    config = {
        "peft_type": "LORA",
        "base_model_name_or_path": card.base_model,
        "r": plan.rank,
        "lora_alpha": plan.alpha,
        "target_modules": family.checkpoint_prefix.replace(".", r"\.") + trained_modules(family),
    }
    named = {prefix + name: weight for name, weight in weights.items()}
    storage.write(uris.join(folder, WEIGHTS), safetensors.torch.save(named, {"format": "pt"}))
    storage.write(uris.join(folder, CONFIG), json.dumps(config, indent=2).encode())
    card.write(uris.join(folder, CARD))


def write_checkpoint(uri: str, state: dict[str, Tensor]) -> None:
    storage.write(uri, safetensors.torch.save(state))


def read_checkpoint(uri: str) -> dict[str, Tensor] | None:
    try:
        return safetensors.torch.load(storage.read(uri)) if storage.is_file(uri) else None
    except safetensors.SafetensorError as error:
        raise UserError(f"{uri} is damaged; delete it to train from the start") from error
