"""One stream's way from audio to steps, whatever its protocol."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from contextlib import closing
from typing import TypeVar

import numpy as np

from earvox.decoding.backlog import continued
from earvox.decoding.boundaries import Boundary
from earvox.decoding.hearing import Ear, as_samples
from earvox.decoding.session import Memory, Setup
from earvox.serving.decoder import Answer
from earvox.serving.refusals import Refusal
from earvox.serving.remote import Decoders, RemoteSession
from earvox.serving.settings import MOST_LANES, QUEUED_BOUNDARIES, RECOVERY_SECONDS

Emit = Callable[[Answer], Awaitable[None]]
Result = TypeVar("Result")


class Stream:
    def __init__(self, decoders: Decoders, setup: Setup, rate: int) -> None:
        self._session, self._note_lag = RemoteSession(decoders, setup), decoders.monitor.lag.observe
        self._ear, self._rate = Ear(setup, rate), rate
        self._queue: asyncio.Queue[tuple[Boundary, float]] = asyncio.Queue(QUEUED_BOUNDARIES)

    async def push(self, packet: np.ndarray) -> None:
        """Waits while too much is undecided, which slows the client."""
        for start in range(0, len(packet), self._rate):
            await self._put(self._ear.push(as_samples(packet[start : start + self._rate])))

    async def flush(self) -> None:
        """Returns when all text for the audio so far has been sent."""
        await self._put(self._ear.flush())
        await self._queue.join()

    async def change(self, setup: Setup) -> None:
        await self.flush()
        self._session.change(setup)

    async def _put(self, boundaries: list[Boundary]) -> None:
        for boundary in boundaries:
            await self._queue.put((boundary, time.monotonic()))
            await asyncio.sleep(0)  # A large packet must not hold other streams up.

    async def run(self, emit: Emit) -> None:
        with closing(self._session):
            await _patiently(self._session.prepare())
            while True:
                boundary, heard_at = await self._queue.get()
                await emit(await _patiently(self._session.decide(boundary, heard_at)))
                self._note_lag(time.monotonic() - heard_at)
                self._queue.task_done()


class Backlog(Stream):
    """A recording that is all there. Several of its segments go at once, each on its own lease."""

    def __init__(
        self, decoders: Decoders, setup: Setup, rate: int, spare: asyncio.Semaphore
    ) -> None:
        super().__init__(decoders, setup, rate)
        self._decoders, self._setup = decoders, setup
        self._own, self._spare = asyncio.Semaphore(1), spare
        self._segments: asyncio.Queue[asyncio.Task[list[Answer]]] = asyncio.Queue(2 * MOST_LANES)

    async def flush(self) -> None:
        await super().flush()
        await self._segments.join()

    async def run(self, emit: Emit) -> None:
        async with asyncio.TaskGroup() as group:
            group.create_task(self._emit_in_order(emit))
            segment: list[Boundary] = []
            while True:
                segment.append((await self._queue.get())[0])
                if segment[-1].final:
                    await self._segments.put(await self._started(group, segment))
                    segment = []
                self._queue.task_done()

    async def _started(
        self, group: asyncio.TaskGroup, segment: list[Boundary]
    ) -> asyncio.Task[list[Answer]]:
        lane = self._spare if self._own.locked() and not self._spare.locked() else self._own
        await lane.acquire()
        task = group.create_task(self._decide(segment))
        task.add_done_callback(lambda _: lane.release())
        return task

    async def _decide(self, segment: list[Boundary]) -> list[Answer]:
        with closing(RemoteSession(self._decoders, self._setup)) as session:
            return [await _patiently(session.decide(b, time.monotonic())) for b in segment]

    async def _emit_in_order(self, emit: Emit) -> None:
        memory, target = Memory(), self._setup.pair.target
        while True:
            answers = await (await self._segments.get())
            steps, memory = continued(memory, [a.step for a in answers], answers[-1].memory, target)
            for answer, step in zip(answers, steps, strict=True):
                await emit(answer._replace(step=step))
            self._segments.task_done()


async def _patiently(work: Awaitable[Result]) -> Result:
    try:
        async with asyncio.timeout(RECOVERY_SECONDS):
            return await work
    except TimeoutError as error:
        raise Refusal("no_decoder", "no decoder answers; try again later") from error
