"""A wait policy's folder: its weights, and the model that it stands in front of."""

from dataclasses import dataclass

import pydantic

from earvox import storage, uris
from earvox.errors import UserError
from earvox.models.adapter import trained_on
from earvox.models.checkpoint import TRAINED, Checkpoint, digest, find
from earvox.models.shapes import ReaderShape

FORMAT_VERSION = 1
FOLDER = "policy"  # in a run's folder, or in that of the model that it was trained with
WEIGHTS = "wait_policy.safetensors"
CARD = "wait_policy.json"


class PolicyCard(pydantic.BaseModel, frozen=True):
    format_version: int = FORMAT_VERSION
    base_model: str | None = None  # None for the model whose folder it lies in
    base_revision: str = ""
    shape: ReaderShape
    vocabulary_size: int
    speech_width: int
    sources: list[str]
    targets: list[str]
    block_seconds: float
    threshold: float = 0.0

    def write(self, folder: str) -> None:
        storage.write(uris.join(folder, CARD), self.model_dump_json(indent=2).encode())


@dataclass(frozen=True)
class WaitPolicy:
    uri: str
    revision: str
    card: PolicyCard

    def base(self) -> Checkpoint:
        return find(self.card.base_model or uris.parent(self.uri), self.card.base_revision)

    def trained_on(self) -> set[str]:
        return trained_on(self.uri)

    def check_base(self, checkpoint: Checkpoint) -> None:
        if self.card.base_revision != checkpoint.revision:
            raise UserError(
                f"the wait policy {self.uri} was trained for {self.card.base_model or 'a Bestow'}"
                f" ({self.card.base_revision}), not {checkpoint.name}; leave out --model"
            )


def find_wait_policy(name: str | None, model: str | None = None) -> WaitPolicy | None:
    """The one called `name`, or else the one that `model` was trained with, if any."""
    if not (home := name or model):
        return None
    folders = (uris.join(uris.absolute(home), p) for p in ("", FOLDER, f"{TRAINED}/{FOLDER}"))
    if uri := next((f for f in folders if storage.is_file(uris.join(f, CARD))), None):
        return read(uri)
    if name:
        raise UserError(f"{name} is no wait policy; give the --out folder of `earvox train-policy`")
    return None


def read(uri: str) -> WaitPolicy:
    try:
        card = PolicyCard.model_validate_json(storage.read(uris.join(uri, CARD)))
    except ValueError as error:
        raise UserError(f"{uris.join(uri, CARD)} is damaged; restore it") from error
    if card.format_version > FORMAT_VERSION:
        raise UserError(f"{uri} was written by a newer earvox; upgrade to open it")
    return WaitPolicy(uri, digest(uri), card)
