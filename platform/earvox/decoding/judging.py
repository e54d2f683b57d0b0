"""Drafts that a judge ends: the wait policy, or the model's own attention.

The judge is asked first, and while it says WAIT the model is not. After that the model drafts a few
tokens at a time and the judge scores them in one pass, which equals asking it before each token.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from earvox.engine import Choice, Engine, ProposalRequest, ScoreRequest, Verdict, Waiter
from earvox.prompts import Prompt
from earvox.vocabulary import Tokens

WINDOW = 4  # tokens drafted before the judge's first look. Each further look doubles the draft.
_ANY = (0,)  # The score of a token depends on what comes before it alone.


class Check(NamedTuple):
    path: Prompt | None  # for the wait policy; without one, attention judges
    least: float  # the lowest score at which a token is written
    droppable: bool = False  # If nobody has spoken, the history may be forgotten.


class Judged(NamedTuple):
    choices: list[Choice]
    scores: list[float]  # for each; with no choices, for the first one that would have come
    silent: bool = False


def propose_judged(
    engine: Engine, waiter: Waiter | None, asks: Sequence[tuple[ProposalRequest, Check]]
) -> list[Judged]:
    def judge(rows: dict[int, Tokens]) -> list[Verdict]:
        """Of these tokens after the choices so far."""
        by_judge: dict[str | None, dict[int, ScoreRequest]] = defaultdict(dict)
        for row, tokens in rows.items():
            (request, check), own = asks[row], tuple(c.token for c in found[row].choices)
            asked = ScoreRequest((check.path or request.prompt) + own, tokens)
            by_judge[None if check.path else request.adapter][row] = asked
        verdicts: dict[int, Verdict] = {}
        for adapter, group in by_judge.items():
            verdicts |= zip(group, _judge(engine, waiter, adapter, [*group.values()]), strict=True)
        return [verdicts[row] for row in rows]

    found = [Judged([], []) for _ in asks]
    for row, verdict in enumerate(judge(dict.fromkeys(range(len(asks)), _ANY))):
        found[row] = Judged([], verdict.scores, verdict.silent and asks[row][1].droppable)
    going = [
        r for r, one in enumerate(found) if one.scores[0] >= asks[r][1].least and not one.silent
    ]
    while going:
        drafts = engine.propose([_window(asks[row][0], found[row].choices) for row in going])
        drafted = {row: tuple(c.token for c in d) for row, d in zip(going, drafts, strict=True)}
        verdicts, going = judge(drafted), []
        for row, draft, verdict in zip(drafted, drafts, verdicts, strict=True):
            (request, check), (choices, scores, _) = asks[row], found[row]
            scores[len(choices) :] = verdict.scores
            choices += draft
            if min(scores) >= check.least and not request.ends_with(choices):
                going.append(row)
    return found


def _window(request: ProposalRequest, choices: Sequence[Choice]) -> ProposalRequest:
    prompt = request.prompt + tuple(choice.token for choice in choices)
    return request._replace(
        prompt=prompt, max_tokens=min(max(WINDOW, len(choices)), request.max_tokens - len(choices))
    )


def _judge(
    engine: Engine, waiter: Waiter | None, adapter: str | None, requests: list[ScoreRequest]
) -> list[Verdict]:
    if adapter:
        return list(map(Verdict, engine.attention_lags(requests, adapter)))
    assert waiter, "a session with the learned policy needs one"
    return waiter(requests)
