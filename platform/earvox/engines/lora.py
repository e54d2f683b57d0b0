"""An adapter's weights, in the form that each engine takes.

PEFT and vLLM both pass over weights that they cannot place, which would leave the base model
translating under the adapter's name. So every key is checked here.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor

from earvox import storage
from earvox.errors import UserError
from earvox.models.adapter import CONFIG, WEIGHTS, Adapter
from earvox.models.family import Family
from earvox.records import BASE

PEFT_PREFIX = "base_model.model."
_PROJECTION = r"(self_attn|encoder_attn|mlp)\.(q|k|v|o|out|gate|up|down)_proj|fc[12]"
# These read the encoder's states. vLLM picks adapters by decoder token, so it cannot adapt them.
_ON_AUDIO = r"encoder_attn\.[kv]_proj"


def trained_modules(family: Family) -> str:
    """A pattern for the decoder's attention and MLP projections that both engines can adapt."""
    return rf"{re.escape(family.decoder_layers)}\.\d+\.(?!{_ON_AUDIO})({_PROJECTION})"


def read_weights(adapter: Adapter, family: Family) -> dict[str, Tensor]:
    """By names such as `model.layers.0.mlp.up_proj.lora_A.weight`."""
    layers = re.escape(family.decoder_layers)
    known = re.compile(rf"{layers}\.(\d+)\.({_PROJECTION})\.lora_[AB]\.weight")
    weights = {}
    for key, weight in safetensors.torch.load(
        storage.read(storage.join(adapter.uri, WEIGHTS))
    ).items():
        name = key.removeprefix(PEFT_PREFIX).removeprefix(family.checkpoint_prefix)
        if not (match := known.fullmatch(name)) or int(match[1]) >= family.cache_shape.layers:
            raise UserError(
                f"{adapter.uri} changes {key}, which is no projection of this model's decoder;"
                " check --model, or merge the adapter into it"
            )
        weights[name] = weight
    return weights


def _config(adapter: Adapter, targets: set[str]) -> dict[str, Any]:
    return {
        "r": adapter.rank,
        "lora_alpha": adapter.scale * adapter.rank,
        "target_modules": sorted(targets),
    }


def _module(name: str) -> str:
    return name.rpartition(".lora_")[0]


def write_for_vllm(adapter: Adapter, family: Family, folder: Path) -> None:
    weights, prefix = read_weights(adapter, family), PEFT_PREFIX + family.checkpoint_prefix
    if any(re.search(_ON_AUDIO, name) for name in weights):
        raise UserError(
            f"{adapter.uri} changes cross-attention's keys or values, which vLLM gets wrong;"
            " use --engine transformers"
        )
    folder.mkdir()
    safetensors.torch.save_file({prefix + n: w for n, w in weights.items()}, folder / WEIGHTS)
    config = _config(adapter, {_module(name).rpartition(".")[2] for name in weights})
    (folder / CONFIG).write_text(json.dumps(config | {"peft_type": "LORA"}))


class PeftAdapters:
    """Several adapters inside one transformers model, one of them active at a time."""

    def __init__(self, adapters: Sequence[Adapter], family: Family, model: Any) -> None:
        self._names = {adapter.uri: f"adapter{i}" for i, adapter in enumerate(adapters)}
        for adapter in adapters:
            self._inject(adapter, read_weights(adapter, family), model)
        self._layers = [module for module in model.modules() if hasattr(module, "lora_A")]
        self.activate(BASE)

    def _inject(self, adapter: Adapter, weights: dict[str, Tensor], model: Any) -> None:
        import peft

        name = self._names[adapter.uri]
        config = peft.LoraConfig(**_config(adapter, set(map(_module, weights))))
        peft.inject_adapter_in_model(config, model, name)
        named = {key.replace(".weight", f".{name}.weight"): w for key, w in weights.items()}
        try:
            unplaced = model.load_state_dict(named, strict=False).unexpected_keys
        except RuntimeError:
            unplaced = ["its shapes"]
        if unplaced:
            raise UserError(f"{adapter.uri} does not fit this model ({unplaced[0]}); check --model")

    def activate(self, adapter: str) -> None:
        names = [] if adapter == BASE else [self._names[adapter]]
        for layer in self._layers:
            layer.set_adapter(names, inference_mode=True)
