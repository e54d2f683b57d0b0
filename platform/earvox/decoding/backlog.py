"""Audio that arrives faster than it was spoken. Its segments share no history, so they are
translated side by side, and give the text that they would give in turn."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from more_itertools import split_after

from earvox.decoding.batching import decide
from earvox.decoding.session import Memory, Session
from earvox.engine import Engine, Waiter
from earvox.records import Step

MOST_SEGMENTS = 32  # at once, over all sessions


def catch_up(
    engine: Engine, sessions: Sequence[Session], waiter: Waiter | None
) -> Iterator[tuple[Session, list[Step]]]:
    """Decide all pending boundaries. Whatever stops it, each is either pending or was yielded."""
    while ready := [session for session in sessions if session.pending]:
        forks = {s: list(islice(_forks(s), max(1, MOST_SEGMENTS // len(ready)))) for s in ready}
        steps: dict[Session, list[Step]] = {fork: [] for own in forks.values() for fork in own}
        for done in decide(engine, list(steps), waiter):
            for fork, step in done.steps.items():
                steps[fork].append(step)
        for session, own in forks.items():
            for fork in own:
                written, memory = steps[fork], fork.memory()
                if fork is not own[0]:
                    target = session.setup.pair.target
                    written, memory = continued(session.memory(), written, memory, target)
                session.recall(memory, fork.blocks())
                for _ in written:
                    session.pending.popleft()
                yield session, written


def _forks(session: Session) -> Iterator[Session]:
    for index, segment in enumerate(split_after(session.pending, lambda b: b.final)):
        fork = session.fork()
        if index:
            fork.recall(Memory(), ())
        fork.pending += segment
        yield fork


def continued(
    before: Memory, steps: Sequence[Step], after: Memory, language: str
) -> tuple[list[Step], Memory]:
    """A new session's steps and memory, had it gone on from a sentence that left `before`."""
    if not after.started:
        return list(steps), after._replace(started=before.started, space_due=before.space_due)
    space = " " * before.owes_space(language)
    first = next(step for step in steps if step.text)
    return [replace(s, text=space + s.text) if s is first else s for s in steps], after
