"""A decoder replica: one engine, and the sessions of the streams that it holds."""

import asyncio
import logging
import math
import time
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from ray import serve

from earvox.audio import RATE
from earvox.blocks import Block
from earvox.decoding.batching import decide
from earvox.decoding.boundaries import Boundary
from earvox.decoding.session import Memory, Session, Setup
from earvox.engine import Engine, ProposalRequest, Waiter
from earvox.engines.loading import started
from earvox.prompts import Pair
from earvox.records import Step
from earvox.serving.waiting import RemoteWaiter

log = logging.getLogger("ray.serve")
Asks = Sequence[tuple[str, Boundary]]  # each with its lease
UNUSED_SECONDS = 60  # after which a lease lapses: a gateway that has died cancels none


class Answer(NamedTuple):
    step: Step
    memory: Memory
    compute_seconds: float  # of its batch


class Decoder:
    def __init__(
        self, load: Callable[[], Engine], threads: int, pair: Pair, wait_policy: Any = None
    ) -> None:
        self._waiter = RemoteWaiter(wait_policy) if wait_policy else None
        self._name = serve.get_replica_context().replica_id.unique_id
        self._sessions: dict[str, Session] = {}
        self._unused: set[str] = set()
        self._thread = ThreadPoolExecutor(1)  # The engine's, so that Serve's calls get through.
        self._engine = self._thread.submit(started, load, threads).result()
        self._try = partial(self._thread.submit, _try, self._engine, pair)
        self._trial = self._try()
        self._trial.result()  # The first pass is slow, and no stream should pay for it.

    async def hold(
        self, lease: str, setup: Setup, memory: Memory, blocks: Sequence[Block]
    ) -> AsyncIterator[str]:
        """Take a stream on until the call is cancelled. Serve counts it as an ongoing request."""
        self._sessions[lease] = session = Session(self._engine.prompter, setup)
        try:
            session.recall(memory, blocks)
            yield self._name
            while lease not in self._unused:
                self._unused.add(lease)
                await asyncio.sleep(UNUSED_SECONDS)
        finally:
            self._unused.discard(lease)
            del self._sessions[lease]

    async def decide(self, asks: Asks) -> list[Answer | None]:
        """None for a stream that is not held here, or whose block made the engine fail."""
        sessions = [self._sessions.get(lease) for lease, _ in asks]
        self._unused.difference_update(lease for lease, _ in asks)
        for session, (_, boundary) in zip(sessions, asks, strict=True):
            if session:
                session.pending.append(boundary)
        held = [session for session in sessions if session]
        work = self._thread.submit(answer, self._engine, self._waiter, held)
        answers = await asyncio.wrap_future(work)
        if len(answers) < len(held):
            self._trial = self._try()
        return [answers.get(session) if session else None for session in sessions]

    def check_health(self) -> None:
        """If the engine has failed on silence too, it is broken, and Serve replaces the replica."""
        if self._trial.done():
            self._trial.result()


def answer(
    engine: Engine, waiter: Waiter | None, sessions: Sequence[Session]
) -> dict[Session, Answer]:
    """Each session has one pending boundary. One that fails is left out, and costs only time."""
    began = time.perf_counter()
    try:
        rounds = decide(engine, sessions, waiter)
        steps = {s: step for done in rounds for s, step in done.steps.items()}
    except Exception as error:
        # The message could quote a prompt.
        log.error("The engine failed on %d streams: %s", len(sessions), type(error).__name__)
        halves = (sessions[::2], sessions[1::2]) if len(sessions) > 1 else ()
        return {s: found for half in halves for s, found in answer(engine, waiter, half).items()}
    seconds = time.perf_counter() - began
    return {session: Answer(step, session.memory(), seconds) for session, step in steps.items()}


def _try(engine: Engine, pair: Pair) -> None:
    silence = [Block(np.zeros(RATE, np.float32))]
    prompt = engine.prompter.single_turn(pair, silence, final=True)
    engine.propose([ProposalRequest(prompt, 2, -math.inf)])
