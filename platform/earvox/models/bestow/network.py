"""Bestow's weights: text embeddings attend to the speech, and then enter the language model."""

from typing import Any

import peft
import torch
from torch import Tensor, nn

from earvox.models.bestow.config import BestowConfig
from earvox.models.bestow.conformer import Conformer
from earvox.models.paths import Batch
from earvox.models.reader import Past, Reader, Speech


class BestowNetwork(nn.Module):
    """All in float32 but the language model, whose own weights are frozen."""

    def __init__(self, config: BestowConfig, llm: Any, opening: int) -> None:
        super().__init__()
        width, self._opening = llm.get_input_embeddings().embedding_dim, opening
        self.encoder = Conformer(config.encoder, config.standardized)
        self.reader = Reader(config.conditioning, width, self.encoder.width, len(config.targets))
        self.into_llm = nn.Linear(config.conditioning.width, width)
        lora = peft.LoraConfig(
            r=config.rank, lora_alpha=2 * config.rank, target_modules="all-linear"
        )
        adapted = peft.get_peft_model(llm, lora)  # It changes the model in place.
        self.llm, self.merge_lora = llm, adapted.merge_and_unload

    def trained(self) -> dict[str, nn.Parameter]:
        named = self.named_parameters()
        return {name: p for name, p in named if "lora_" in name or not name.startswith("llm.")}

    def conditioned(
        self, batch: Batch, speech: Speech, past: Past | None = None
    ) -> tuple[Tensor, Tensor]:
        """The language model's input for each step, and the steps' attention to the speech."""
        last = self._embedded(batch.last.masked_fill(batch.steps.written == 0, self._opening))
        x, looked = self.reader(last.float(), batch.steps, speech, past)
        return last + self.into_llm(x).to(last), looked

    def opened(self, inputs: Tensor) -> Tensor:
        """After the one position with which the language model's texts begin."""
        opening = torch.full((len(inputs), 1), self._opening, device=inputs.device)
        return torch.cat([self._embedded(opening), inputs], 1)

    def logits(self, batch: Batch, speech: Speech) -> tuple[Tensor, Tensor]:
        inputs, looked = self.conditioned(batch, speech)
        return self.llm(inputs_embeds=self.opened(inputs), use_cache=False).logits[:, 1:], looked

    def _embedded(self, tokens: Tensor) -> Tensor:
        return self.llm.get_input_embeddings()(tokens)
