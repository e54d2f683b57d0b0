"""The embedded engine: transformers' modules, with our own batching and cache."""

from collections.abc import Callable, Sequence
from itertools import islice
from typing import Any

import torch

from earvox.blocks import Block
from earvox.engine import (
    ATTENTION_FRAME_SECONDS,
    Choice,
    Draft,
    DraftRequest,
    ProposalRequest,
    Request,
    Result,
    Score,
    ScoreRequest,
    Work,
)
from earvox.engines.decoder import Decoder
from earvox.engines.lora import Adapters
from earvox.engines.picking import choose, drafts, scores
from earvox.engines.precision import dtype_for
from earvox.models import onednn
from earvox.models.adapter import Adapter
from earvox.models.checkpoint import Checkpoint
from earvox.models.family import Family
from earvox.prompts import prompt_length
from earvox.records import BASE

LOGIT_ROWS = 512  # Logits are as wide as the vocabulary: 311 MB for this many rows of the 7B.
ROWS_PER_ENCODER_BATCH = {"cpu": 32, "cuda": 128}
# Finished rows are dropped from a batch once they are this share of it, since that copies states.
IDLE_SHARE = 0.25


class TransformersEngine:
    def __init__(
        self,
        family: Family,
        model: Any,
        pool_tokens: int | None = None,
        adapters: Sequence[Adapter] = (),
    ) -> None:
        self.prompter = family.prompter
        self._adapters = Adapters(adapters, family, model)
        onednn.speed_up(model)
        self._decoder = Decoder(family, model.eval(), pool_tokens)
        self._max_rows = family.encoder_batch * ROWS_PER_ENCODER_BATCH[self._decoder.device.type]

    @classmethod
    def load(
        cls, checkpoint: Checkpoint, device: str = "cpu", adapters: Sequence[Adapter] = ()
    ) -> "TransformersEngine":
        family = checkpoint.family()
        return cls(family, family.load(dtype=dtype_for(device), device_map=device), None, adapters)

    def work(self) -> Work:
        return Work(self._decoder.encoder.seconds, self._decoder.tokens)

    def draft(self, requests: Sequence[DraftRequest]) -> list[Draft]:
        return drafts(self.propose([ProposalRequest(*request) for request in requests]))

    def propose(self, requests: Sequence[ProposalRequest]) -> list[list[Choice]]:
        results: dict[int, list[Choice]] = {}
        for adapter in sorted({request.adapter for request in requests}):
            own = {i: request for i, request in enumerate(requests) if request.adapter == adapter}
            sizes = [prompt_length(self.prompter, request.prompt) for request in own.values()]
            self._use(adapter)
            results.update(
                zip(own, self._in_groups(self._propose, list(own.values()), sizes), strict=True)
            )
        return [results[index] for index in range(len(requests))]

    def score(self, requests: Sequence[ScoreRequest]) -> list[list[Score]]:
        return self._forced(self._score, requests, BASE)

    def attention_lags(
        self, requests: Sequence[ScoreRequest], adapter: str = BASE
    ) -> list[list[float]]:
        return self._forced(self._attention_lags, requests, adapter)

    def _forced(
        self,
        run: Callable[[list[ScoreRequest]], list[Result]],
        requests: Sequence[ScoreRequest],
        adapter: str,
    ) -> list[Result]:
        sizes = [prompt_length(self.prompter, r.prompt) + len(r.tokens) for r in requests]
        self._use(adapter)
        return self._in_groups(run, requests, sizes)

    def _use(self, adapter: str) -> None:
        if adapter != self._decoder.adapter:
            self._adapters.activate(adapter)
            self._decoder.adapter = adapter

    @torch.inference_mode()
    def _in_groups(
        self,
        run: Callable[[list[Request]], list[Result]],
        requests: Sequence[Request],
        sizes: list[int],
    ) -> list[Result]:
        """Run requests of like length together, as many as fit half of the cache when padded."""
        cache = self._decoder.cache
        waiting = sorted(range(len(requests)), key=sizes.__getitem__, reverse=True)
        results: dict[int, Result] = {}
        while waiting:
            longest = sizes[waiting[0]] + 1
            count = min(self._max_rows, max(1, cache.capacity // 2 // longest))
            group, waiting = waiting[:count], waiting[count:]
            cache.reserve(sum(sizes[index] + 1 for index in group))
            results.update(zip(group, run([requests[index] for index in group]), strict=True))
        return [results[index] for index in range(len(requests))]

    def _score(self, requests: list[ScoreRequest]) -> list[list[Score]]:
        counts = [len(request.tokens) for request in requests]
        hidden = self._decoder.read([r.prompt + r.tokens[:-1] for r in requests], counts)
        forced = [token for request in requests for token in request.tokens]
        found = (
            score
            for part, states in enumerate(hidden.split(LOGIT_ROWS))
            for score in scores(
                self._decoder.logits(states), forced[part * LOGIT_ROWS : (part + 1) * LOGIT_ROWS]
            )
        )
        return [list(islice(found, count)) for count in counts]

    def _attention_lags(self, requests: list[ScoreRequest]) -> list[list[float]]:
        counts = [len(request.tokens) for request in requests]
        looked = self._decoder.attention([r.prompt + r.tokens[:-1] for r in requests], counts)
        lags = []
        for request, rows in zip(requests, looked.split(counts), strict=True):
            seconds = sum(item.seconds for item in request.prompt if isinstance(item, Block))
            frames = max(1, round(seconds / ATTENTION_FRAME_SECONDS))  # The rest is padding.
            lags.append((frames - 1 - rows[:, :frames].argmax(1)).tolist())
        return lags

    def _propose(self, requests: list[ProposalRequest]) -> list[list[Choice]]:
        proposals: list[list[Choice]] = [[] for _ in requests]
        rows = list(range(len(requests)))  # the request in each row of the batch
        unfinished, decoding = set(rows), None
        hidden, go_on = self._decoder.start([request.prompt for request in requests])
        while True:
            tokens, choices = choose(self._decoder.logits(hidden), self.prompter.vocabulary.closing)
            for index, choice in zip(rows, choices, strict=True):
                if index in unfinished:
                    proposals[index].append(choice)
                    if requests[index].ends_with(proposals[index]):
                        unfinished.remove(index)
            if not unfinished:
                return proposals
            if decoding is None or len(unfinished) <= (1 - IDLE_SHARE) * len(rows):
                live = [row for row, index in enumerate(rows) if index in unfinished]
                kept = torch.tensor(live, device=tokens.device)
                decoding = decoding.keep(kept) if decoding else go_on(live)
                tokens, rows = tokens[kept], [rows[row] for row in live]
            hidden = self._decoder.step(decoding, tokens)
