"""The loop that takes many sessions through their boundaries on one engine."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from earvox.decoding.session import Session
from earvox.engine import Choice, Engine, ProposalRequest
from earvox.records import Step


@dataclass(frozen=True)
class Round:
    """One boundary of each session that had one pending."""

    steps: dict[Session, Step]
    seconds: float


def decide(engine: Engine, sessions: Sequence[Session]) -> Iterator[Round]:
    """Decide all pending boundaries, with the sessions batched."""
    while ready := [session for session in sessions if session.pending]:
        started = time.perf_counter()
        proposals = _propose_once(engine, [session.request() for session in ready])
        steps = {s: s.commit(choices) for s, choices in zip(ready, proposals, strict=True)}
        yield Round(steps, time.perf_counter() - started)


def _propose_once(
    engine: Engine, requests: Sequence[ProposalRequest | None]
) -> list[Sequence[Choice]]:
    """Draft: sessions with equal histories share one proposal, as long as the boldest needs."""
    groups: dict[tuple[object, str], list[tuple[int, ProposalRequest]]] = {}
    for index, request in enumerate(requests):
        if request:
            groups.setdefault((request.prompt, request.adapter), []).append((index, request))
    boldest = [
        group[0][1]._replace(
            max_tokens=max(r.max_tokens for _, r in group),
            threshold=min(r.threshold for _, r in group),
        )
        for group in groups.values()
    ]
    proposals: list[Sequence[Choice]] = [()] * len(requests)
    for group, choices in zip(groups.values(), engine.propose(boldest), strict=True):
        for index, request in group:
            stop = next(
                (i for i, c in enumerate(choices) if c.margin < request.threshold), len(choices)
            )
            proposals[index] = choices[: min(stop + 1, request.max_tokens)]
    return proposals
