"""The embedded engine: transformers' modules, with our own batching and cache."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch

from earvox.engine import Draft, DraftRequest, Score, ScoreRequest, Work
from earvox.engines.decoder import Decoder
from earvox.models.checkpoint import Checkpoint
from earvox.models.family import Family
from earvox.prompts import prompt_length

LOGIT_ROWS = 512  # Logits are as wide as the vocabulary: 311 MB for this many rows of the 7B.
ROWS_PER_ENCODER_BATCH = {"cpu": 32, "cuda": 128}
# Finished rows are dropped from a batch once they are this share of it, since that copies states.
IDLE_SHARE = 0.25

Request = TypeVar("Request", DraftRequest, ScoreRequest)
Result = TypeVar("Result")


class TransformersEngine:
    def __init__(self, family: Family, model: Any, pool_tokens: int | None = None) -> None:
        self.prompter = family.prompter
        self._decoder = Decoder(family, model.eval(), pool_tokens)
        self._max_rows = family.encoder_batch * ROWS_PER_ENCODER_BATCH[self._decoder.device.type]

    @classmethod
    def load(cls, checkpoint: Checkpoint, device: str = "cpu") -> "TransformersEngine":
        family = checkpoint.family()
        return cls(family, family.load(dtype=dtype_for(device), device_map=device))

    def work(self) -> Work:
        return Work(self._decoder.encoder.seconds, self._decoder.tokens)

    def draft(self, requests: Sequence[DraftRequest]) -> list[Draft]:
        sizes = [prompt_length(self.prompter, request.prompt) for request in requests]
        return self._in_groups(self._draft, requests, sizes)

    def score(self, requests: Sequence[ScoreRequest]) -> list[list[Score]]:
        sizes = [prompt_length(self.prompter, r.prompt) + len(r.tokens) for r in requests]
        return self._in_groups(self._score, requests, sizes)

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

    def _draft(self, requests: list[DraftRequest]) -> list[Draft]:
        closing = self.prompter.vocabulary.closing
        written: list[list[int]] = [[] for _ in requests]
        drafts: dict[int, Draft] = {}
        rows = list(range(len(requests)))  # the request in each row of the batch
        hidden, decoding = self._decoder.start([request.prompt for request in requests])
        while True:
            tokens = self._decoder.logits(hidden).argmax(-1)
            for index, token in zip(rows, tokens.tolist(), strict=True):
                if index not in drafts:
                    written[index] += [token] * (token != closing)
                    if token == closing or len(written[index]) >= requests[index].max_tokens:
                        drafts[index] = Draft(tuple(written[index]), token == closing)
            live = [row for row, index in enumerate(rows) if index not in drafts]
            if not live:
                return [drafts[index] for index in range(len(requests))]
            if len(live) <= (1 - IDLE_SHARE) * len(rows):
                kept = torch.tensor(live, device=tokens.device)
                decoding.keep(kept)
                tokens, rows = tokens[kept], [rows[row] for row in live]
            hidden = self._decoder.step(decoding, tokens)


def dtype_for(device: str) -> torch.dtype:
    """Half precision on a GPU only: without hardware support it is hundreds of times slower."""
    if device == "cpu":
        return torch.float32
    return (
        torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    )
