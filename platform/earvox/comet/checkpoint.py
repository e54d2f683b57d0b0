"""Which COMET checkpoint is meant, and whether it can be had, known without fetching it."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import huggingface_hub as hub
from huggingface_hub.errors import HFValidationError

from earvox import storage, uris
from earvox.comet.environment import cache_folder
from earvox.errors import UserError

# unbabel-comet's layout: it takes the model's class from the settings.
WEIGHTS, SETTINGS = "checkpoints/model.ckpt", "hparams.yaml"
HUB_SECONDS = 10
_SAMPLE_BYTES = 2**18


@dataclass(frozen=True)
class CometCheckpoint:
    name: str  # a hub name, or the absolute URI of a folder or a .ckpt
    revision: str  # the hub's commit, or a digest of the files
    weights: str | None = None  # None on the hub

    def fetch(self) -> Path:
        """The .ckpt on this machine, with its settings in place."""
        if self.weights is None:
            hub.hf_hub_download(self.name, SETTINGS, revision=self.revision)
            return Path(hub.hf_hub_download(self.name, WEIGHTS, revision=self.revision))
        if not self.weights.startswith(uris.S3):
            return Path(self.weights)
        cache_folder().mkdir(parents=True, exist_ok=True)
        root = _root(self.weights)
        local = storage.local_copy(root, cache_folder() / f"comet-model-{self.revision}")
        return Path(local + self.weights.removeprefix(root))


def find(name: str) -> CometCheckpoint:
    uri = uris.absolute(name)
    if storage.is_folder(uri):
        weights = _weights_in(uri)
    elif storage.is_file(uri):
        weights = uri
    elif name.startswith(("/", ".", "~", uris.S3)) or name.endswith(".ckpt"):
        raise UserError(f"{uri} does not exist")
    else:
        return CometCheckpoint(name, _hub_revision(name))
    return CometCheckpoint(uri, _digest(weights), weights)


def _root(weights: str) -> str:
    return uris.parent(uris.parent(weights))


def _weights_in(folder: str) -> str:
    if storage.is_file(usual := uris.join(folder, WEIGHTS)):
        return usual
    found = [uri for uri in storage.files(uris.parent(usual)) if uri.endswith(".ckpt")]
    if len(found) != 1:
        raise UserError(f"{folder} holds no {WEIGHTS}; name a model's folder or one .ckpt")
    return found[0]


def _digest(weights: str) -> str:
    """From samples of the file. Its end lists a checksum for each tensor."""
    if not storage.is_file(settings := uris.join(_root(weights), SETTINGS)):
        raise UserError(f"{settings} is missing; unbabel-comet needs it to load {weights}")
    digest = hashlib.sha256(storage.read(settings))
    with storage.open_file(weights) as file:
        for end in range(file.size(), 0, -max(_SAMPLE_BYTES, file.size() // 64)):
            digest.update(file.read_at(_SAMPLE_BYTES, max(0, end - _SAMPLE_BYTES)))
    return digest.hexdigest()[:40]


def _hub_revision(name: str) -> str:
    """Asks for the weights' header once, with no retries. A model fetched earlier needs no hub."""
    try:
        url = hub.hf_hub_url(name, WEIGHTS)
    except HFValidationError as error:
        raise UserError(f"{name!r} is neither a path nor a hub name") from error
    try:
        hub.get_hf_file_metadata(url, timeout=HUB_SECONDS)
        return Path(hub.hf_hub_download(name, SETTINGS)).parent.name
    except Exception as error:  # The hub's errors and its HTTP client's have no common base.
        if isinstance(cached := hub.try_to_load_from_cache(name, WEIGHTS), str):
            return Path(cached).parents[1].name
        status = getattr(getattr(error, "response", None), "status_code", None)
        cause = f"HTTP {status}" if status else type(error).__name__
        raise UserError(
            f"the model hub did not give {name} ({cause}); check the name, the connection and"
            " HF_TOKEN"
        ) from error
