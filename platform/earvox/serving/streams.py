"""Open streams, whatever their protocol: their number, their audio and their end."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from typing import TypeVar

import numpy as np

from earvox.decoding.backlog import continued
from earvox.decoding.boundaries import Boundary
from earvox.decoding.hearing import Ear, as_samples
from earvox.decoding.session import Memory, Setup
from earvox.serving.catalogue import Catalogue
from earvox.serving.decoder import Answer
from earvox.serving.refusals import Refusal
from earvox.serving.remote import Decoders, RemoteSession
from earvox.serving.settings import QUEUED_BOUNDARIES, RECOVERY_SECONDS, ServeSettings

Emit = Callable[[Answer], Awaitable[None]]
Result = TypeVar("Result")
FINISHING_SECONDS = 10  # for the audio that streams have sent when the draining time is over
SHUTTING_DOWN = "shutting_down", "the server is shutting down; connect again"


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

    def __init__(self, decoders: Decoders, setup: Setup, rate: int, lanes: int) -> None:
        super().__init__(decoders, setup, rate)
        self._decoders, self._setup, self._lanes = decoders, setup, asyncio.Semaphore(lanes)
        self._segments: asyncio.Queue[asyncio.Task[list[Answer]]] = asyncio.Queue()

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
                    await self._lanes.acquire()
                    self._segments.put_nowait(group.create_task(self._decide(segment)))
                    segment = []
                self._queue.task_done()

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
            self._lanes.release()
            self._segments.task_done()


async def _patiently(work: Awaitable[Result]) -> Result:
    try:
        async with asyncio.timeout(RECOVERY_SECONDS):
            return await work
    except TimeoutError as error:
        raise Refusal("no_decoder", "no decoder answers; try again later") from error


class Service:
    def __init__(self, settings: ServeSettings, catalogue: Catalogue, decoders: Decoders) -> None:
        self.settings, self.catalogue, self.monitor = settings, catalogue, decoders.monitor
        self._decoders, self._open = decoders, 0
        self._waits: set[asyncio.Timeout] = set()
        self.draining = self._closing = False

    @contextmanager
    def admitted(self) -> Iterator[None]:
        if self.draining:
            raise Refusal(*SHUTTING_DOWN)
        if self._open == self.settings.max_streams:
            raise Refusal(
                "too_many_streams",
                f"the server is full, with {self._open} streams; try again later",
            )
        self._open += 1
        try:
            with self.monitor.streams.track_inprogress():
                yield
        finally:
            self._open -= 1

    @asynccontextmanager
    async def stream(
        self, setup: Setup, rate: int, emit: Emit, *, is_live: bool = True
    ) -> AsyncIterator[Stream]:
        """A failure to decode or to emit interrupts the body, and is raised from it."""
        parts, lanes = (self._decoders, setup, rate), self.settings.upload_lanes
        in_turn = is_live or lanes == 1 or not setup.segment_seconds
        stream = Stream(*parts) if in_turn else Backlog(*parts, lanes)
        try:
            async with asyncio.TaskGroup() as group:
                running = group.create_task(stream.run(emit))
                yield stream
                running.cancel()
        except ExceptionGroup as failures:
            failure: Exception = failures
            while isinstance(failure, ExceptionGroup):
                failure = failure.exceptions[0]
            raise failure from None

    async def from_client(self, receive: Callable[[], Awaitable[Result]]) -> Result:
        """Ends with a refusal if the client stays silent, or the draining time runs out."""
        if not self._closing:
            with suppress(TimeoutError):
                async with asyncio.timeout(self.settings.idle_seconds) as wait:
                    self._waits.add(wait)
                    try:
                        return await receive()
                    finally:
                        self._waits.remove(wait)
        if self._closing:
            raise Refusal(*SHUTTING_DOWN)
        raise Refusal("idle_timeout", f"nothing arrived for {self.settings.idle_seconds:g} s")

    async def drain(self) -> None:
        """Let the open streams end by themselves for a while, and then finish their sentences."""
        self.draining = True
        await self._emptied(self.settings.drain_seconds)
        self._closing = True
        for wait in (wait for wait in self._waits if not wait.expired()):
            wait.reschedule(0)
        await self._emptied(FINISHING_SECONDS)

    async def _emptied(self, seconds: float) -> None:
        deadline = time.monotonic() + seconds
        while self._open and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
