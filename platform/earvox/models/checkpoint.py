"""Which model is meant and what it can do, known before its weights or torch are loaded."""

import hashlib
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import huggingface_hub as hub
from huggingface_hub.errors import EntryNotFoundError, HfHubHTTPError, HFValidationError

from earvox import miniature, storage, uris
from earvox.errors import UserError
from earvox.models.abilities import ABILITIES, Abilities

MINIATURE = "miniature"
TRAINED = "model"  # the folder of a model that a run has trained
OMNI = "Qwen/Qwen2.5-Omni-7B"
WHISPER = "openai/whisper-small"
# The thinker takes 18 GB in bfloat16, and its caches need room beside it.
OMNI_GPU_BYTES = 30 * 2**30


@dataclass(frozen=True)
class Pretrained:
    """Any model's files."""

    name: str  # a hub name, an absolute folder, s3://… or "miniature"
    revision: str  # the hub's commit, or a digest of the folder

    def read(self, file: str) -> dict[str, Any]:
        """One of its JSON files; empty if it has none."""
        folder = _folder(self.name)
        uri = uris.join(folder, file) if folder else _hub_file(self.name, self.revision, file)
        try:
            return json.loads(storage.read(uri)) if uri and storage.is_file(uri) else {}
        except ValueError as error:
            raise UserError(f"{uri} is not valid JSON ({error}); restore the file") from error

    @property
    def places(self) -> list[str]:
        """Its name, and that of the language model that a Bestow is built on."""
        return [self.name, self.read("config.json").get("llm", self.name)]

    def source(self) -> tuple[str, str | None]:
        """The folder or hub name, and the revision, by which libraries find it on this machine."""
        folder = _folder(self.name)
        if folder is None:
            return self.name, self.revision
        if folder.startswith(uris.S3):
            folder = storage.local_copy(
                folder, Path(tempfile.gettempdir(), f"earvox-model-{self.revision}")
            )
        return folder, None

    def file(self, name: str) -> str:
        """The path of one of its files on this machine."""
        source, revision = self.source()
        return (
            hub.hf_hub_download(source, name, revision=revision) if revision else f"{source}/{name}"
        )

    def load(self, part: Any, **options: Any) -> Any:
        """Load with a transformers class: a configuration, a tokenizer or a model."""
        source, revision = self.source()
        return part.from_pretrained(source, revision=revision, **options)


@dataclass(frozen=True)
class Checkpoint(Pretrained):
    """A model that translates speech."""

    abilities: Abilities

    def family(self) -> Any:
        """A Family, or a Bestow, which has an engine of its own."""
        return resolve_name(self.abilities.family)(self)


def default_model(gpu_bytes: int) -> str:
    return OMNI if gpu_bytes >= OMNI_GPU_BYTES else WHISPER


def find(name: str, revision: str | None = None) -> Checkpoint:
    """The checkpoint called `name`. A hub model is taken at `revision`, by default its latest."""
    files = find_pretrained(name, revision)
    kind = files.read("config.json").get("model_type")
    if kind not in ABILITIES:
        raise UserError(
            f"{name} is a {kind} model; give --model a Qwen2.5-Omni, a Whisper or a Bestow"
        )
    return Checkpoint(files.name, files.revision, ABILITIES[kind](files.read))


def find_pretrained(name: str, revision: str | None = None, option: str = "--model") -> Pretrained:
    if storage.is_folder(uris.absolute(name)) and name != MINIATURE:
        name = uris.absolute(name)
        own, trained = (uris.join(name, part, "config.json") for part in ("", TRAINED))
        if storage.is_file(trained) and not storage.is_file(own):
            name = uris.parent(trained)
    folder = _folder(name)
    if folder is None:
        return Pretrained(name, _hub_revision(name, revision))
    if not storage.is_file(uris.join(folder, "config.json")):
        raise UserError(f"{name} holds no config.json; give {option} a model's folder or hub name")
    return Pretrained(name, digest(folder))


def _folder(name: str) -> str | None:
    if name == MINIATURE:
        return str(miniature.MODEL)
    return name if name.startswith(("/", ".", "~", uris.S3)) else None


def _hub_revision(name: str, revision: str | None) -> str:
    try:
        return Path(hub.hf_hub_download(name, "config.json", revision=revision)).parent.name
    except (HfHubHTTPError, HFValidationError, EntryNotFoundError) as error:
        raise UserError(
            f"{name} is not a folder, and the model hub did not give it ({type(error).__name__});"
            " check the name, the connection and HF_TOKEN"
        ) from error


def _hub_file(name: str, revision: str, file: str) -> str | None:
    try:
        return hub.hf_hub_download(name, file, revision=revision)
    except EntryNotFoundError:
        return None


def digest(folder: str) -> str:
    """Tells models apart by samples of their files, without reading gigabytes of weights."""
    files = storage.files(folder, recursive=False)
    if not any(uri.endswith((".safetensors", ".bin")) for uri in files):
        raise UserError(f"{folder} holds no weights (*.safetensors); download the whole model")
    hashed = hashlib.sha256()
    for uri in files:
        if uri.endswith((".safetensors", ".bin", ".json")):
            with storage.open_file(uri) as file:
                for offset in range(0, file.size(), max(2**16, file.size() // 64)):
                    hashed.update(file.read_at(2**16, offset))
    return hashed.hexdigest()[:40]
