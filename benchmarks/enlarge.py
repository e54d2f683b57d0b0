"""An Omni of the 7B's proportions, or of its size, that decides exactly as the miniature does.

Random weights would neither agree nor diverge as a trained model does. So the miniature is laid
into a corner of each matrix, and the rest is computed in full but adds nothing to the result.
"""

import json
import re
import shutil
from pathlib import Path
from typing import Any, NamedTuple

import click
import safetensors.torch
import torch
from torch import Tensor

from earvox import miniature
from earvox.models.adapter import CARD, CONFIG, WEIGHTS, find_adapter
from earvox.models.checkpoint import find


class Size(NamedTuple):
    width: int
    heads: int
    kv_heads: int
    mlp: int
    vocabulary: int
    tower_width: int
    tower_mlp: int
    layers: int = 28
    tower_layers: int = 32


SMALL = Size(128, 4, 2, 384, 1152, 128, 256, 4, 2)
SIZES = {
    "tenth": Size(384, 12, 2, 2048, 16_256, 128, 512),  # of each width: 95M parameters
    "7b": Size(3584, 28, 4, 18_944, 152_064, 1280, 5120),
}
LAYER = re.compile(r"(?<=layers\.)\d+")


def _placed(count: int, places: Any) -> Tensor:
    """Maps a small vector to a large one that has its values at `places`."""
    return torch.zeros(count, len(places)).index_put_(
        (torch.as_tensor(places), torch.arange(len(places))), torch.tensor(1.0)
    )


def _tiled(count: int) -> Tensor:
    """Copies keep a vector's mean and variance, and so what a norm makes of it."""
    return torch.eye(SMALL.width).repeat(count // SMALL.width, 1)


def _maps(size: Size) -> dict[str, tuple[Tensor, Tensor]]:
    """For the end of each module's name, the maps of its output and of its input."""
    head, group = size.width // size.heads, size.heads // size.kv_heads
    within = torch.arange(0, head, head // 32)  # the places that keep their rotary frequency
    queries = _placed(size.width, torch.cat([h * head + within for h in (0, 1, group, group + 1)]))
    keys = _placed(size.kv_heads * head, torch.cat([within, head + within]))
    text, mlp = _tiled(size.width), _placed(size.mlp, range(SMALL.mlp))
    audio, heads = _tiled(size.tower_width), _placed(size.tower_width, range(SMALL.tower_width))
    tower_mlp = _placed(size.tower_mlp, range(SMALL.tower_mlp))
    return {
        r"model\..*q_proj": (queries * (head / 32) ** 0.5, text),
        r"model\..*[kv]_proj": (keys, text),
        r"o_proj": (text, queries),
        r"(gate|up)_proj": (mlp, text),
        r"down_proj": (text, mlp),
        r"model\..*norm": (text, text),
        r"tower\..*[qkv]_proj": (heads, audio),
        r"out_proj": (audio, heads),
        r"fc1": (tower_mlp, audio),
        r"fc2": (audio, tower_mlp),
        r"conv1": (audio, torch.eye(128)),
        r"conv2|layer_norm|ln_post": (audio, audio),
        r"tower\.proj": (text, audio),
        r"lm_head|embed_tokens": (_placed(size.vocabulary, range(SMALL.vocabulary)), text),
        r"bos_eos_token": (torch.eye(2), text),
    }


def _grown(name: str, weight: Tensor, maps: dict[str, tuple[Tensor, Tensor]]) -> Tensor:
    module, _, part = name.removesuffix(".weight").removesuffix(".bias").partition(".lora_")
    out, into = next(pair for end, pair in maps.items() if re.search(f"({end})$", module))
    if not module.endswith(("embed_tokens", "bos_eos_token")):
        into = into / into.square().sum(0)  # It reads the mean of the copies.
    if weight.ndim == 1 or part == "B":
        return out @ weight
    if part == "A":
        return weight @ into.T
    grown = torch.einsum("oi...,Ii->oI...", weight, into)
    grown = torch.einsum("Oo,oI...->OI...", out, grown).contiguous()
    if module.endswith("lm_head"):
        grown[SMALL.vocabulary :] = grown[SMALL.vocabulary - 1]  # a token that is never written
    elif module.endswith(("gate_proj", "up_proj", "fc1", "v_proj")):
        idle = ~out.any(1)
        grown[idle] = 0.02 * torch.randn_like(grown[idle])
    return grown


def enlarged(weights: dict[str, Tensor], size: Size, dtype: torch.dtype) -> dict[str, Tensor]:
    """The added layers repeat the first, with nothing coming out of them."""
    maps, result = _maps(size), {}
    for name, weight in weights.items():
        if ".visual." in name:
            continue
        result[name] = grown = _grown(name, weight.float(), maps).to(dtype)
        if ".layers.0." in name:
            count = "tower_layers" if "tower" in name else "layers"
            writes = re.search(r"(o|out|down)_proj|fc2", name)
            for layer in range(getattr(SMALL, count), getattr(size, count)):
                result[LAYER.sub(str(layer), name)] = grown * (0 if writes else 1)
    return result


def write_model(folder: Path, size: Size, dtype: torch.dtype) -> None:
    shutil.copytree(miniature.MODEL, folder)
    config = json.loads((folder / "config.json").read_text())
    text, audio = (config["thinker_config"][part] for part in ("text_config", "audio_config"))
    text |= {"hidden_size": size.width, "intermediate_size": size.mlp}
    text |= {"num_attention_heads": size.heads, "num_key_value_heads": size.kv_heads}
    text |= {"num_hidden_layers": size.layers, "layer_types": ["full_attention"] * size.layers}
    text["vocab_size"], rope = size.vocabulary, text["rope_parameters"]
    rope["mrope_section"] = [n * size.width // size.heads // 32 for n in rope["mrope_section"]]
    audio |= {"d_model": size.tower_width, "encoder_attention_heads": size.tower_width // 64}
    audio |= {"encoder_ffn_dim": size.tower_mlp, "output_dim": size.width}
    audio |= dict.fromkeys(("encoder_layers", "num_hidden_layers"), size.tower_layers)
    (folder / "config.json").write_text(json.dumps(config | {"enlarged": True}))
    weights = safetensors.torch.load_file(path := folder / "model.safetensors")
    unused = {name: weight for name, weight in weights.items() if ".visual." in name}
    safetensors.torch.save_file(enlarged(weights, size, dtype) | unused, path, {"format": "pt"})


def write_adapter(folder: Path, name: str, model: Path, size: Size) -> None:
    adapter, base = find_adapter(name), find(str(model))
    folder.mkdir()
    shutil.copy(Path(adapter.uri, CONFIG), folder)
    weights = safetensors.torch.load_file(Path(adapter.uri, WEIGHTS))
    safetensors.torch.save_file(enlarged(weights, size, torch.float32), folder / WEIGHTS)
    named = {"base_model": base.name, "base_revision": base.revision}
    adapter.card.model_copy(update=named).write(str(folder / CARD))


def prepare(model: str) -> None:
    """A wider tower has other sinusoids, which no file holds. This gives it the miniature's."""
    from transformers.models.qwen2_5_omni import modeling_qwen2_5_omni as omni

    if find(model).read("config.json").get("enlarged"):
        table = omni.SinusoidsPositionEmbedding(1500, SMALL.tower_width).positional_embedding
        omni.SinusoidsPositionEmbedding.compute_default_singular_positional_embedding = (
            lambda self: table.repeat(1, self.channels // SMALL.tower_width)
        )


@click.command()
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--size", type=click.Choice(list(SIZES)), default="tenth")
@click.option("--adapter", help="One of the miniature's, to enlarge too.")
def main(out: Path, size: str, adapter: str | None) -> None:
    """Write OUT/model, and OUT/adapter."""
    write_model(out / "model", SIZES[size], torch.bfloat16 if size == "7b" else torch.float32)
    if adapter:
        write_adapter(out / "adapter", adapter, out / "model", SIZES[size])


if __name__ == "__main__":
    main()
