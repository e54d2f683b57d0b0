"""Bestow's engine. The speech is cached; the text, which is short, is read again at each call."""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch import Tensor

from earvox.audio import RATE
from earvox.engine import (
    ATTENTION_FRAME_SECONDS,
    Choice,
    Draft,
    DraftRequest,
    ProposalRequest,
    Score,
    ScoreRequest,
    Work,
    in_batches,
)
from earvox.engines.ears import ConformerEars
from earvox.engines.picking import choose, drafts, scores
from earvox.models import paths
from earvox.models.bestow.conformer import FRAME
from earvox.models.bestow.family import Bestow
from earvox.models.reader import Past, Speech
from earvox.prompts import Path, Prompt
from earvox.records import BASE

RESTART_SHARE = 0.25
ROWS = {"cpu": 64, "cuda": 256}


class BestowEngine:
    def __init__(self, family: Bestow, device: str, dtype: Any) -> None:
        self.prompter, self._languages = family.prompter, family.config.targets
        self._network, self._device = family.load(device, dtype), torch.device(device)
        self.ears, self._rows = ConformerEars(self._network.encoder), ROWS[self._device.type]
        self._masked = torch.tensor(self.prompter.vocabulary.masked, device=device).long()
        self._tokens = 0

    def work(self) -> Work:
        return Work(self.ears.seconds, self._tokens)

    def draft(self, requests: Sequence[DraftRequest]) -> list[Draft]:
        return drafts(self.propose([ProposalRequest(*request) for request in requests]))

    def propose(self, requests: Sequence[ProposalRequest]) -> list[list[Choice]]:
        return in_batches(self._propose, requests, self._rows)

    def score(self, requests: Sequence[ScoreRequest]) -> list[list[Score]]:
        return in_batches(self._score, requests, self._rows)

    def attention_lags(
        self, requests: Sequence[ScoreRequest], adapter: str = BASE
    ) -> list[list[float]]:
        return in_batches(self._attention_lags, requests, self._rows)

    def _listen(self, own: Sequence[Path]) -> tuple[paths.Batch, Speech]:
        batch = paths.batch(own, self._languages, self.ears.frames, self._device)
        states = self.ears([path.blocks for path in own])
        return batch, self._network.reader.listen(states, batch.languages)

    def _allowed(self, logits: Tensor) -> Tensor:
        return logits.float().index_fill(-1, self._masked, -torch.inf)

    @torch.inference_mode()
    def _score(self, requests: Sequence[ScoreRequest]) -> list[list[Score]]:
        own, wanted = paths.forced(requests)
        logits, _ = self._network.logits(*self._listen(own))
        self._tokens += sum(len(path.heard) for path in own)
        return [
            scores(self._allowed(row[steps]), request.tokens)
            for row, steps, request in zip(logits, wanted, requests, strict=True)
        ]

    @torch.inference_mode()
    def _attention_lags(self, requests: Sequence[ScoreRequest]) -> list[list[float]]:
        own, wanted = paths.forced(requests)
        batch, speech = self._listen(own)
        peaks = self._network.conditioned(batch, speech)[1].mean(1).argmax(-1)
        lags = (batch.steps.frames - 1 - peaks) * round(FRAME / RATE / ATTENTION_FRAME_SECONDS)
        return [row[steps] for row, steps in zip(lags.tolist(), wanted, strict=True)]

    def _propose(self, requests: Sequence[ProposalRequest]) -> list[list[Choice]]:
        """Not every model's cache can drop rows, so when most have ended the rest start afresh."""
        proposals: list[list[Choice]] = [[] for _ in requests]
        going = list(range(len(requests)))
        while rows := going:
            prompts = [requests[r].prompt + tuple(c.token for c in proposals[r]) for r in rows]
            for choices in self._written(prompts):
                for row, choice in zip(rows, choices, strict=True):
                    if row in going:
                        proposals[row].append(choice)
                self._tokens += len(going)
                going = [row for row in going if not requests[row].ends_with(proposals[row])]
                if len(going) <= RESTART_SHARE * len(rows):
                    break
        return proposals

    @torch.inference_mode()
    def _written(self, prompts: Sequence[Prompt]) -> Iterator[list[Choice]]:
        """Each prompt's next choice, without end."""
        own, network, past, cache = list(map(Path.of, prompts)), self._network, Past(), None
        batch, speech = self._listen(own)
        self._tokens += sum(len(path.tokens) for path in own)
        # The language model's rows are aligned on the right, where they grow.
        lengths = torch.tensor([1 + len(path.heard) for path in own], device=self._device)
        places = torch.arange(-batch.last.shape[1] - 1, 0, device=self._device) + lengths[:, None]
        real, places = places >= 0, places.clamp(min=0)
        inputs = network.opened(network.conditioned(batch, speech, past)[0])
        inputs = inputs.take_along_dim(places[..., None], 1)
        while True:
            output = network.llm(
                inputs_embeds=inputs,
                attention_mask=real,
                position_ids=places,
                past_key_values=cache,
                use_cache=True,
                logits_to_keep=1,
            )
            logits = self._allowed(output.logits[:, -1])
            tokens, choices = choose(logits, self.prompter.vocabulary.closing)
            yield choices
            batch, cache = paths.following(batch, tokens), output.past_key_values
            inputs = network.conditioned(batch, speech, past)[0]
            real, places = torch.cat([real, real[:, -1:]], 1), places[:, -1:] + 1
