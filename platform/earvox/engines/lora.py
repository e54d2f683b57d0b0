"""An adapter's weights, in the form that each engine takes.

vLLM passes over weights that it cannot place, which would leave the base model
translating under the adapter's name. So every key is checked here.
"""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import safetensors.torch
from torch import Tensor, nn

from earvox import storage, uris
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
        storage.read(uris.join(adapter.uri, WEIGHTS))
    ).items():
        name = key.removeprefix(PEFT_PREFIX).removeprefix(family.checkpoint_prefix)
        if not (match := known.fullmatch(name)) or int(match[1]) >= family.cache_shape.layers:
            raise UserError(
                f"{adapter.uri} changes {key}, which is no projection of this model's decoder;"
                " check --model, or merge the adapter into it"
            )
        weights[name] = weight
    return weights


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
    targets = sorted({_module(name).rpartition(".")[2] for name in weights})
    config = {"peft_type": "LORA", "r": adapter.rank, "lora_alpha": adapter.scale * adapter.rank}
    (folder / CONFIG).write_text(json.dumps(config | {"target_modules": targets}))


class Adapters:
    """Several adapters inside one transformers model, one of them active at a time.

    PEFT's layers would spend more time in Python than a decoding step spends in arithmetic.
    """

    def __init__(self, adapters: Sequence[Adapter], family: Family, model: Any) -> None:
        self.active = BASE
        self._known = {BASE, *(adapter.uri for adapter in adapters)}
        for adapter in adapters:
            weights = read_weights(adapter, family)
            for name in dict.fromkeys(map(_module, weights)):
                factors = [weights.get(f"{name}.lora_{side}.weight") for side in "AB"]
                try:
                    self._layer(model, name).add(adapter, *factors)
                except (AttributeError, ValueError) as error:
                    message = f"{adapter.uri} does not fit this model ({name}); check --model"
                    raise UserError(message) from error

    def _layer(self, model: Any, name: str) -> "Adapted":
        if not isinstance(layer := model.get_submodule(name), Adapted):
            model.set_submodule(name, layer := Adapted(layer, self))
        return layer

    def activate(self, adapter: str) -> None:
        if adapter not in self._known:
            raise KeyError(f"the engine was not loaded with {adapter}")
        self.active = adapter


class Adapted(nn.Module):
    """A linear layer with the active adapter's change."""

    def __init__(self, base: nn.Linear, adapters: Adapters) -> None:
        super().__init__()
        self.base, self.bias, self._adapters = base, base.bias, adapters
        self._factors: dict[str, tuple[Tensor, Tensor]] = {}

    def add(self, adapter: Adapter, down: Tensor | None, up: Tensor | None) -> None:
        shapes = (adapter.rank, self.base.in_features), (self.base.out_features, adapter.rank)
        if down is None or up is None or (down.shape, up.shape) != shapes:
            raise ValueError("other shapes")
        like = self.base.weight
        self._factors[adapter.uri] = down.to(like), (adapter.scale * up.float()).to(like)

    @property
    def weight(self) -> Tensor:
        if not (factors := self._factors.get(self._adapters.active)):
            return self.base.weight
        down, up = factors
        return self.base.weight + up @ down

    def forward(self, x: Tensor) -> Tensor:
        if not (factors := self._factors.get(self._adapters.active)):
            return self.base(x)
        down, up = factors
        return self.base(x).addmm_(x @ down.T, up.T)
