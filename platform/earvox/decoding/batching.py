"""The loop that takes many sessions through their boundaries on one engine."""

import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

from earvox.decoding.judging import Check, Judged, propose_judged
from earvox.decoding.session import Session
from earvox.engine import Choice, Engine, ProposalRequest, Waiter
from earvox.records import Step

Ask = tuple[ProposalRequest, Check | None]


@dataclass(frozen=True)
class Round:
    """One boundary of each session that had one pending."""

    steps: dict[Session, Step]
    seconds: float


def decide(
    engine: Engine, sessions: Sequence[Session], waiter: Waiter | None = None
) -> Iterator[Round]:
    """Decide all pending boundaries, with the sessions batched."""
    while ready := [session for session in sessions if session.pending]:
        started = time.perf_counter()
        asks = {s: (request, s.check()) for s in ready if (request := s.request())}
        proposals = dict(_propose_once(engine, waiter, asks))
        steps = {s: s.commit(proposals.get(s, ())) for s in ready}
        yield Round(steps, time.perf_counter() - started)


def _propose_once(
    engine: Engine, waiter: Waiter | None, asks: Mapping[Session, Ask]
) -> Iterator[tuple[Session, Sequence[Choice] | None]]:
    """Draft: sessions with equal histories share one proposal, as long as the boldest needs."""
    groups: dict[object, list[Session]] = defaultdict(list)
    for session, (request, check) in asks.items():
        groups[request.prompt, request.adapter, check and check._replace(least=0)].append(session)
    boldest = [(group, *_boldest([asks[s] for s in group])) for group in groups.values()]
    plain = [request for _, request, check in boldest if not check]
    proposed = iter(engine.propose(plain) if plain else ())
    judged = iter(propose_judged(engine, waiter, [(r, check) for _, r, check in boldest if check]))
    for group, _, check in boldest:
        found = next(judged) if check else Judged(next(proposed), [])
        for session in group:
            yield session, None if found.silent else _own(found, *asks[session])


def _boldest(asks: Sequence[Ask]) -> Ask:
    request = asks[0][0]._replace(
        max_tokens=max(r.max_tokens for r, _ in asks), threshold=min(r.threshold for r, _ in asks)
    )
    return request, min((c for _, c in asks if c), key=lambda check: check.least, default=None)


def _own(found: Judged, request: ProposalRequest, check: Check | None) -> Sequence[Choice]:
    """A shared proposal, up to the choice at which this session would have stopped."""
    stops = [i for i, choice in enumerate(found.choices) if choice.margin < request.threshold]
    stops += (i for i, score in enumerate(found.scores) if check and score < check.least)
    return found.choices[: min([*stops, request.max_tokens - 1]) + 1]
