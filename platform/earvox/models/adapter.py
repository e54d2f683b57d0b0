"""A LoRA adapter's folder: PEFT's files, and optionally what earvox knows of its training."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import pydantic

from earvox import storage, uris
from earvox.errors import UserError
from earvox.models.checkpoint import Checkpoint, digest
from earvox.prompts import INSTRUCTION, SINGLE_TURN, SYSTEM, ProtocolName

FORMAT_VERSION = 1
WEIGHTS = "adapter_model.safetensors"
CONFIG = "adapter_config.json"
CARD = "earvox.json"
TRAINED_ON = "trained_on.txt"  # one `audio_identity` a line
# PEFT settings under which an adapter is more than plain low-rank matrices of one scale.
UNSUPPORTED = ("use_dora", "lora_bias", "modules_to_save", "rank_pattern", "alpha_pattern")
PROMPT_DIGEST = hashlib.sha256(f"{SYSTEM}\n{INSTRUCTION}".encode()).hexdigest()[:16]


class Card(pydantic.BaseModel, frozen=True):
    """earvox.json. An adapter from another trainer may lack it, or any of its fields."""

    format_version: int = FORMAT_VERSION
    base_model: str | None = None
    base_revision: str | None = None
    prompt_digest: str = PROMPT_DIGEST
    protocol: ProtocolName = SINGLE_TURN
    threshold: float = 0.0
    block_seconds: float | None = None
    history_tokens: int | None = None
    trained_seconds: float | None = None  # of its longest recording

    def write(self, uri: str) -> None:
        storage.write(uri, self.model_dump_json(indent=2).encode())


@dataclass(frozen=True)
class Adapter:
    uri: str
    revision: str
    rank: int
    scale: float
    card: Card

    def check_base(self, checkpoint: Checkpoint) -> None:
        if self.card.base_revision not in (None, checkpoint.revision):
            raise UserError(
                f"{self.uri} was trained on {self.card.base_model} ({self.card.base_revision}),"
                f" not {checkpoint.name} ({checkpoint.revision}); leave out --model"
            )

    def trained_on(self) -> set[str]:
        return trained_on(self.uri)


def trained_on(folder: str) -> set[str]:
    uri = uris.join(folder, TRAINED_ON)
    return set(storage.read(uri).decode().split()) if storage.is_file(uri) else set()


def find_adapter(name: str) -> Adapter:
    uri = uris.absolute(name)
    if storage.is_folder(nested := uris.join(uri, "adapter")):
        uri = nested
    if not all(storage.is_file(uris.join(uri, f)) for f in (WEIGHTS, CONFIG)):
        raise UserError(f"{name} is no adapter: it needs {CONFIG} and {WEIGHTS}")
    try:
        config = _json(uri, CONFIG)
        plain = config.get("peft_type") == "LORA" and config.get("bias", "none") == "none"
        if not plain or any(config.get(setting) for setting in UNSUPPORTED):
            raise UserError(f"{name} is not a plain LoRA adapter; merge it into the model instead")
        rank = int(config["r"])
        scale = config["lora_alpha"] / rank ** (0.5 if config.get("use_rslora") else 1)
        named = {"base_model": config.get("base_model_name_or_path")}
        card = Card.model_validate(named | _json(uri, CARD))
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"the settings of the adapter {name} are damaged: {error}") from error
    if card.format_version > FORMAT_VERSION:
        raise UserError(f"{name} was written by a newer earvox; upgrade to open it")
    if card.prompt_digest != PROMPT_DIGEST:
        raise UserError(f"{name} was trained with another prompt; train it again with this earvox")
    return Adapter(uri, digest(uri), rank, scale, card)


def distinct(adapters: Iterable[Adapter | None]) -> list[Adapter]:
    return list({adapter.uri: adapter for adapter in adapters if adapter}.values())


def _json(folder: str, file: str) -> dict[str, Any]:
    uri = uris.join(folder, file)
    return dict(json.loads(storage.read(uri))) if storage.is_file(uri) else {}
