"""A trained Bestow's folder as a prompter and networks."""

from typing import Any

import safetensors.torch
from torch import Tensor

from earvox.errors import UserError
from earvox.models import onednn
from earvox.models.bestow.config import WEIGHTS, BestowConfig
from earvox.models.bestow.conformer import Conformer
from earvox.models.bestow.language_model import LanguageModel
from earvox.models.bestow.network import BestowNetwork
from earvox.models.checkpoint import Checkpoint, find_pretrained
from earvox.prompts import PathPrompter


class Bestow:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self.config = config = BestowConfig.parse(checkpoint.read("config.json"))
        files = find_pretrained(config.llm, config.llm_revision, "`llm` in config.json")
        if files.revision != config.llm_revision:
            raise UserError(f"{config.llm} has changed since {checkpoint.name} was trained on it")
        self._llm = llm = LanguageModel(files)
        self.prompter = PathPrompter(llm.vocabulary, llm.context_tokens, config.window_seconds)

    def load(self, device: str, dtype: Any) -> BestowNetwork:
        network = BestowNetwork(self.config, self._llm.load(dtype=dtype), self._llm.opening)
        if (weights := self._weights()).keys() != network.trained().keys():
            raise UserError(f"{self._checkpoint.name}'s weights do not fit its config.json")
        network.load_state_dict(weights, strict=False)
        network.merge_lora()
        onednn.speed_up(network)
        return network.to(device).eval()

    def load_encoder(self, device: str) -> Conformer:
        encoder, prefix = Conformer(self.config.encoder, self.config.standardized), "encoder."
        weights = self._weights().items()
        encoder.load_state_dict({n[len(prefix) :]: w for n, w in weights if n.startswith(prefix)})
        return encoder.to(device).eval().requires_grad_(False)

    def _weights(self) -> dict[str, Tensor]:
        return safetensors.torch.load_file(self._checkpoint.file(WEIGHTS))
