"""All open streams, whatever their protocol: their number, their silences and their end."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

from earvox.decoding.session import Setup
from earvox.serving.catalogue import Catalogue
from earvox.serving.refusals import Refusal
from earvox.serving.remote import Decoders
from earvox.serving.settings import ServeSettings
from earvox.serving.streams import Backlog, Emit, Result, Stream

FINISHING_SECONDS = 10  # for the audio that streams have sent when the draining time is over
SHUTTING_DOWN = "shutting_down", "the server is shutting down; connect again"


class Service:
    def __init__(self, settings: ServeSettings, catalogue: Catalogue, decoders: Decoders) -> None:
        self.settings, self.catalogue, self.monitor = settings, catalogue, decoders.monitor
        self._decoders, self._open = decoders, 0
        self._spare_lanes = asyncio.Semaphore(settings.spare_lanes)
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
        parts, in_turn = (self._decoders, setup, rate), is_live or not setup.segment_seconds
        stream = Stream(*parts) if in_turn else Backlog(*parts, self._spare_lanes)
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
