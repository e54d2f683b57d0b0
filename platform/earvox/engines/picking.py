"""From logits to an engine's answers."""

from collections.abc import Sequence

import torch
from torch import Tensor

from earvox.engine import Choice, Draft, Score


def choose(logits: Tensor, closing: int) -> tuple[Tensor, list[Choice]]:
    closing_logits = logits[:, closing].clone()
    logits[:, closing] = -torch.inf
    best = logits.max(-1)
    margins = best.values - closing_logits
    return best.indices, list(map(Choice, best.indices.tolist(), margins.tolist()))


def drafts(proposals: Sequence[Sequence[Choice]]) -> list[Draft]:
    """From proposals at a threshold of 0."""
    return [
        Draft(tuple(c.token for c in choices if c.margin >= 0), choices[-1].margin < 0)
        for choices in proposals
    ]


def scores(logits: Tensor, forced: Sequence[int]) -> list[Score]:
    probabilities = logits.softmax(-1)
    top, tokens = probabilities.max(-1), torch.tensor(forced, device=logits.device)
    gaps = top.values - probabilities.gather(1, tokens[:, None])[:, 0]
    return list(map(Score, top.indices.tolist(), gaps.tolist()))
