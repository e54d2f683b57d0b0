"""Recordings fed to sessions, one for each language and operating point."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from earvox.decoding.batching import decide
from earvox.decoding.boundaries import boundaries
from earvox.decoding.noise import LeadIn
from earvox.decoding.session import Session, Setup
from earvox.engine import Engine
from earvox.policies import Offline
from earvox.prompts import SINGLE_TURN
from earvox.records import BASE, OperatingPoint, Rollout, Step, Utterance

OFFLINE = OperatingPoint(BASE, SINGLE_TURN, Offline.name, None)


@dataclass(frozen=True)
class Recording:
    utterance: Utterance
    samples: np.ndarray
    setups: Sequence[Setup]  # all of one block length and tail rule


def roll_out(engine: Engine, recordings: Sequence[Recording], lead_in: LeadIn) -> list[Rollout]:
    """Where the corpus has no reference, the base model's offline translation is added."""
    rollouts = _decode(engine, recordings, lead_in)
    offline = _decode(engine, [_unreferenced(recording) for recording in recordings], LeadIn())
    texts = {(r.utterance.id, r.target_language): r.text for r in offline}
    return [
        replace(r, offline_text=texts.get((r.utterance.id, r.target_language))) for r in rollouts
    ]


def _unreferenced(recording: Recording) -> Recording:
    references = recording.utterance.references
    setups = (
        Setup(s.pair, OFFLINE, s.block_seconds, merge_tail=s.merge_tail)
        for s in recording.setups
        if s.pair.target not in references
    )
    return replace(recording, setups=list(dict.fromkeys(setups)))


def _decode(engine: Engine, recordings: Sequence[Recording], lead_in: LeadIn) -> list[Rollout]:
    sessions: dict[Session, Utterance] = {}
    for recording in (recording for recording in recordings if recording.setups):
        samples, first = (
            lead_in.before(recording.utterance.id, recording.samples),
            recording.setups[0],
        )
        heard = boundaries(samples, first.block_seconds, first.merge_tail)
        for setup in recording.setups:
            session = Session(engine.prompter, setup)
            session.pending.extend(heard)
            sessions[session] = recording.utterance
    steps: dict[Session, list[Step]] = defaultdict(list)
    seconds: dict[Session, list[float]] = defaultdict(list)
    for done in decide(engine, list(sessions)):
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
        )
        for s, utterance in sessions.items()
    ]
