"""The literal method's agreements, without decoding the prefixes.

Until its first disagreement a partial translation is the anchor. So forcing the anchor's tokens
finds that disagreement, for every margin at once: it is the first token whose gap exceeds it.
"""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass, field

from earvox.engine import DraftRequest, Engine, Score, ScoreRequest
from earvox.prompts import Prompt, Prompter
from earvox.synthesis.anchor import Anchor
from earvox.text import normalize
from earvox.vocabulary import Tokens, Vocabulary

WINDOW_TOKENS = 8  # forced at least, per request
DRAFT_TOKENS = 3  # decoded at a time after a disagreement: enough to finish a character


@dataclass
class _Prefix:
    anchor: Anchor
    prompt: Prompt
    forced: Tokens  # as much of the anchor as can affect the agreement
    window: int
    scores: list[Score] = field(default_factory=list)

    def disagreement(self, margin: float) -> int | None:
        return next((i for i, score in enumerate(self.scores) if score.gap > margin), None)


@dataclass
class _Partial:
    """The start of a prefix's translation: the anchor up to a disagreement, and what follows."""

    prefix: _Prefix
    tokens: Tokens
    closed: bool


def agreements(
    engine: Engine, anchors: Sequence[Anchor], margins: Sequence[float]
) -> dict[float, list[int]]:
    """For each margin, the agreement of every anchor's every prefix, in order."""
    vocabulary = engine.prompter.vocabulary
    prefixes = [prefix for anchor in anchors for prefix in _prefixes(engine.prompter, anchor)]
    _force_anchors(engine, prefixes, max(margins))
    breaks = {m: [(i, p.disagreement(m)) for i, p in enumerate(prefixes)] for m in margins}
    distinct = dict.fromkeys(key for keys in breaks.values() for key in keys)
    partials = {(i, at): _partial(prefixes[i], at, vocabulary.closing) for i, at in distinct}
    _decode_on(engine, list(partials.values()))
    found = {
        key: p.prefix.anchor.agreement(vocabulary.text(p.tokens)) for key, p in partials.items()
    }
    return {margin: [found[key] for key in keys] for margin, keys in breaks.items()}


def _prefixes(prompter: Prompter, anchor: Anchor) -> list[_Prefix]:
    # What cleaning removed is never committed, so one character past the cleaned text is enough.
    enough = 1 + bisect_left(
        range(1, len(anchor.tokens)),
        True,
        key=lambda n: _settled(prompter.vocabulary, anchor, anchor.tokens[:n]),
    )
    forced, count = anchor.tokens[:enough], len(anchor.task.blocks)
    # A prefix seldom agrees on more of the text than it has heard of the audio.
    return [
        _Prefix(anchor, prompt, forced, max(WINDOW_TOKENS, 2 + enough * heard // count))
        for heard, prompt in enumerate(anchor.prefix_prompts(prompter), start=1)
    ]


def _force_anchors(engine: Engine, prefixes: list[_Prefix], margin: float) -> None:
    """Score each prefix's anchor a window at a time, until even the widest margin disagrees."""
    while prefixes:
        requests = []
        for prefix in prefixes:
            done = len(prefix.scores)
            window = prefix.forced[
                done : done + (max(WINDOW_TOKENS, done // 3) if done else prefix.window)
            ]
            requests.append(ScoreRequest(prefix.prompt + prefix.forced[:done], window))
        for prefix, scores in zip(prefixes, engine.score(requests), strict=True):
            prefix.scores += scores
        prefixes = [
            p for p in prefixes if len(p.scores) < len(p.forced) and p.disagreement(margin) is None
        ]


def _partial(prefix: _Prefix, at: int | None, closing: int) -> _Partial:
    tokens = prefix.forced if at is None else (*prefix.forced[:at], prefix.scores[at].best)
    closed = tokens[-1] == closing
    return _Partial(prefix, tokens[:-1] if closed else tokens, closed)


def _decode_on(engine: Engine, partials: list[_Partial]) -> None:
    """Tokens and units end in different places: decode until more could not change the count."""
    vocabulary = engine.prompter.vocabulary

    def room(partial: _Partial) -> int:
        return partial.prefix.anchor.max_tokens - len(partial.tokens)

    def is_open(p: _Partial) -> bool:
        return not (p.closed or room(p) <= 0 or _settled(vocabulary, p.prefix.anchor, p.tokens))

    while partials := [partial for partial in partials if is_open(partial)]:
        requests = [
            DraftRequest(p.prefix.prompt + p.tokens, min(DRAFT_TOKENS, room(p))) for p in partials
        ]
        for partial, draft in zip(partials, engine.draft(requests), strict=True):
            partial.tokens += draft.tokens
            partial.closed = draft.closed


def _settled(vocabulary: Vocabulary, anchor: Anchor, tokens: Tokens) -> bool:
    """Whether these tokens' text has left the cleaned anchor, or gone past its end."""
    text = vocabulary.text(tokens, final=False)
    written = normalize(text)
    if written and text[-1].isspace():
        written += " "
    return not anchor.cleaning.text.startswith(written)
