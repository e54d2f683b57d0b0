"""Recordings fed to sessions, one for each language and operating point."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from earvox.audio import Streamed
from earvox.decoding.batching import decide
from earvox.decoding.boundaries import Boundary, boundaries
from earvox.decoding.hearing import Ear
from earvox.decoding.noise import LeadIn
from earvox.decoding.session import HISTORY_TOKENS, Session, Setup
from earvox.engine import Engine, Waiter
from earvox.policies import Offline
from earvox.prompts import SINGLE_TURN
from earvox.records import BASE, OperatingPoint, Rollout, Step, Utterance

OFFLINE = OperatingPoint(BASE, SINGLE_TURN, Offline.name, None)


@dataclass(frozen=True)
class Recording:
    utterance: Utterance
    samples: np.ndarray | Streamed
    setups: Sequence[Setup]  # all of one block length and tail rule


Decode = Callable[[Sequence[Recording], LeadIn], list[Rollout]]


def chunks(name: str, samples: np.ndarray | Streamed, lead_in: LeadIn) -> Iterator[np.ndarray]:
    if isinstance(samples, Streamed):
        yield lead_in.before(name, samples.head)
        yield from samples.rest()
    else:
        yield lead_in.before(name, samples)


def roll_out(
    engine: Engine, recordings: Sequence[Recording], lead_in: LeadIn, waiter: Waiter | None = None
) -> list[Rollout]:
    return with_offline(partial(_decode, engine, waiter), recordings, lead_in)


def with_offline(decode: Decode, recordings: Sequence[Recording], lead_in: LeadIn) -> list[Rollout]:
    """Where the corpus has no reference, the base model's offline translation is added."""
    rollouts = decode(recordings, lead_in)
    offline = decode([_unreferenced(recording) for recording in recordings], LeadIn())
    texts = {(r.utterance.id, r.target_language): r.text for r in offline}
    return [
        replace(r, offline_text=texts.get((r.utterance.id, r.target_language))) for r in rollouts
    ]


def _unreferenced(recording: Recording) -> Recording:
    setups = {
        setup.pair: replace(setup, point=OFFLINE, history_tokens=HISTORY_TOKENS)
        for setup in recording.setups
        if setup.pair.target not in recording.utterance.references
    }
    return replace(recording, setups=list(setups.values()))


def _boundaries(recording: Recording, setup: Setup, lead_in: LeadIn) -> Iterator[Boundary]:
    heard = chunks(recording.utterance.id, recording.samples, lead_in)
    if setup.merge_tail:
        yield from boundaries(np.concatenate(list(heard)), setup.block_seconds, merge_tail=True)
        return
    ear = Ear(setup)
    for chunk in heard:
        yield from ear.push(chunk)
    yield from ear.flush()


def _decode(
    engine: Engine, waiter: Waiter | None, recordings: Sequence[Recording], lead_in: LeadIn
) -> list[Rollout]:
    sessions: dict[Session, Utterance] = {}
    feeds: list[tuple[Iterator[Boundary], list[Session]]] = []
    for recording in recordings:
        alike = defaultdict(list)  # Sessions that cut the audio alike share its boundaries.
        for setup in recording.setups:
            sessions[session := Session(engine.prompter, setup)] = recording.utterance
            alike[setup.segment_seconds].append(session)
        feeds += ((_boundaries(recording, own[0].setup, lead_in), own) for own in alike.values())
    steps: dict[Session, list[Step]] = defaultdict(list)
    seconds: dict[Session, list[float]] = defaultdict(list)
    while feeds := [feed for feed in feeds if _feed(*feed)]:
        for done in decide(engine, list(sessions), waiter):
            # An utterance's points share work, so each is charged the utterance's whole part.
            share = done.seconds / len({sessions[session].id for session in done.steps})
            for session, step in done.steps.items():
                steps[session].append(step)
                seconds[session].append(share)
    return [
        Rollout(
            utterance,
            s.setup.pair.target,
            tuple(steps[s]),
            s.setup.point,
            tuple(seconds[s]),
            lead_in.seconds,
            vad=s.setup.segment_seconds is not None,
        )
        for s, utterance in sessions.items()
    ]


def _feed(heard: Iterator[Boundary], sessions: Sequence[Session]) -> bool:
    """Give the sessions their next boundary, if there is one."""
    if boundary := next(heard, None):
        for session in sessions:
            session.pending.append(boundary)
    return boundary is not None
