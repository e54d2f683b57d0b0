"""The embedded engine: transformers' modules, with our own batching and cache."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor

from earvox.engine import Choice, Draft, DraftRequest, ProposalRequest, Score, ScoreRequest, Work
from earvox.engines.decoder import Decoder
from earvox.engines.lora import PeftAdapters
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

Request = TypeVar("Request", ProposalRequest, ScoreRequest)
Result = TypeVar("Result")


class TransformersEngine:
    def __init__(
        self,
        family: Family,
        model: Any,
        pool_tokens: int | None = None,
        adapters: Sequence[Adapter] = (),
    ) -> None:
        self.prompter = family.prompter
        self._adapters = PeftAdapters(adapters, family, model)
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
        proposals = self.propose([ProposalRequest(*request) for request in requests])
        return [
            Draft(tuple(c.token for c in choices if c.margin >= 0), choices[-1].margin < 0)
            for choices in proposals
        ]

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
        sizes = [prompt_length(self.prompter, r.prompt) + len(r.tokens) for r in requests]
        self._use(BASE)
        return self._in_groups(self._score, requests, sizes)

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
        forced = torch.tensor([t for r in requests for t in r.tokens], device=hidden.device)
        best, gaps = [], []
        for states, tokens in zip(hidden.split(LOGIT_ROWS), forced.split(LOGIT_ROWS), strict=True):
            probabilities = self._decoder.logits(states).softmax(-1)
            top = probabilities.max(-1)
            best.append(top.indices)
            gaps.append(top.values - probabilities.gather(1, tokens[:, None])[:, 0])
        scores = map(Score, torch.cat(best).tolist(), torch.cat(gaps).tolist())
        return [[next(scores) for _ in range(count)] for count in counts]

    def _propose(self, requests: list[ProposalRequest]) -> list[list[Choice]]:
        proposals: list[list[Choice]] = [[] for _ in requests]
        rows = list(range(len(requests)))  # the request in each row of the batch
        unfinished, decoding = set(rows), None
        hidden, go_on = self._decoder.start([request.prompt for request in requests])
        while True:
            tokens, choices = self._choose(hidden)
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

    def _choose(self, hidden: Tensor) -> tuple[Tensor, Iterator[Choice]]:
        logits, closing = self._decoder.logits(hidden), self.prompter.vocabulary.closing
        closing_logits = logits[:, closing].clone()
        logits[:, closing] = -torch.inf
        best = logits.max(-1)
        return best.indices, map(
            Choice, best.indices.tolist(), (best.values - closing_logits).tolist()
        )


def dtype_for(device: str) -> torch.dtype:
    """Half precision on a GPU only: without hardware support it is hundreds of times slower."""
    if device == "cpu":
        return torch.float32
    return (
        torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    )
