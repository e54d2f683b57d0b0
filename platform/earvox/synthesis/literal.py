"""Agreements as the paper states them: decode every prefix in full, once for each margin.

Slow, and plain enough to serve as the oracle for the shared method.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from earvox.engine import DraftRequest, Engine, ScoreRequest
from earvox.prompts import Prompt
from earvox.synthesis.anchor import Anchor
from earvox.vocabulary import Tokens


@dataclass
class _Partial:
    anchor: Anchor
    prompt: Prompt
    tokens: Tokens = ()


def agreements(
    engine: Engine, anchors: Sequence[Anchor], margins: Sequence[float]
) -> dict[float, list[int]]:
    """For each margin, the agreement of every anchor's every prefix, in order."""
    text, found = engine.prompter.vocabulary.text, {}
    for margin in margins:
        partials = [_Partial(a, p) for a in anchors for p in a.prefix_prompts(engine.prompter)]
        unfinished = partials
        while unfinished:
            unfinished = _decode(engine, unfinished, margin)
        found[margin] = [partial.anchor.agreement(text(partial.tokens)) for partial in partials]
    return found


def _decode(engine: Engine, partials: list[_Partial], margin: float) -> list[_Partial]:
    """Decode greedily. Return those that the margin led back to the anchor, cut to that point."""
    closing = engine.prompter.vocabulary.closing
    requests = [
        DraftRequest(p.prompt + p.tokens, p.anchor.max_tokens - len(p.tokens)) for p in partials
    ]
    strays = []
    for partial, draft in zip(partials, engine.draft(requests), strict=True):
        partial.tokens += draft.tokens
        pairs = zip(partial.tokens + (closing,) * draft.closed, partial.anchor.tokens, strict=False)
        at = next((i for i, (ours, anchors) in enumerate(pairs) if ours != anchors), None)
        if at is not None:
            strays.append((partial, at))
    checks = [ScoreRequest(p.prompt + p.tokens[:at], (p.anchor.tokens[at],)) for p, at in strays]
    unfinished = []
    for (partial, at), (score,) in zip(strays, engine.score(checks), strict=True):
        if score.gap <= margin:
            *written, _ = partial.anchor.tokens
            partial.tokens = tuple(written[: at + 1])
            if at < len(written):  # Otherwise the margin chose the closing token.
                unfinished.append(partial)
    return unfinished
