"""The gateway's side of the decoders: batching for each replica, and moving between them."""

import asyncio
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException

from earvox.blocks import Block
from earvox.decoding.boundaries import Boundary
from earvox.decoding.session import Memory, Setup
from earvox.serving.decoder import Answer
from earvox.serving.monitor import Monitor
from earvox.serving.refusals import Refusal
from earvox.serving.replicas import LEASE_SECONDS

MAX_BATCH = 256
ATTEMPTS = 8  # at one boundary
_LOST = (RayError, RayServeException, StopAsyncIteration)


@dataclass(frozen=True)
class Lease:
    name: str
    replica: str
    call: Any  # Serve's, which lasts as long as the lease
    since: float


class _Waiting(NamedTuple):
    lease: str
    boundary: Boundary
    heard_at: float
    answer: asyncio.Future[Answer | None]


class Decoders:
    def __init__(self, handle: Any, monitor: Monitor) -> None:
        self._handle, self._holding, self.monitor = handle, handle.options(stream=True), monitor
        self._waiting: dict[str, list[_Waiting]] = {}  # by replica
        self._pumps: set[asyncio.Task[None]] = set()

    async def lease(self, setup: Setup, memory: Memory, blocks: Sequence[Block]) -> Lease | None:
        call = self._holding.hold.remote(name := uuid.uuid4().hex, setup, memory, blocks)
        try:
            return Lease(name, await anext(call), call, time.monotonic())
        except _LOST:
            return None
        except asyncio.CancelledError:
            call.cancel()
            raise

    async def ask(self, lease: Lease, boundary: Boundary, heard_at: float) -> Answer | None:
        """None if the replica is lost, or has lost the stream."""
        if lease.replica not in self._waiting:
            self._waiting[lease.replica] = []
            self._pumps.add(pump := asyncio.create_task(self._pump(lease.replica)))
            pump.add_done_callback(self._pumps.discard)
        answer = asyncio.get_running_loop().create_future()
        self._waiting[lease.replica].append(_Waiting(lease.name, boundary, heard_at, answer))
        return await answer

    async def _pump(self, replica: str) -> None:
        """What arrives while a replica works is its next batch."""
        waiting, handle = self._waiting[replica], self._handle.options(session_id=replica)
        try:
            while waiting:
                batch = [one for one in waiting[:MAX_BATCH] if not one.answer.cancelled()]
                del waiting[:MAX_BATCH]
                await self._send(handle, batch)
                await asyncio.sleep(0)  # Lets the streams just answered join with their next.
        finally:
            del self._waiting[replica]

    async def _send(self, handle: Any, batch: Sequence[_Waiting]) -> None:
        for one in batch:
            self.monitor.queued.observe(time.monotonic() - one.heard_at)
        self.monitor.batches.observe(len(batch))
        try:
            answers = await handle.decide.remote([(one.lease, one.boundary) for one in batch])
        except Exception:  # Whatever it was, each stream tries again, and none is left waiting.
            answers = [None] * len(batch)
        for one, answer in zip(batch, answers, strict=True):
            if not one.answer.cancelled():
                one.answer.set_result(answer)


class RemoteSession:
    """Keeps the history's audio and tokens, from which any replica can take the stream on."""

    def __init__(self, decoders: Decoders, setup: Setup) -> None:
        self._decoders, self._setup = decoders, setup
        self._memory = Memory()
        self._lease: Lease | None = None
        self._blocks: list[Block] = []

    async def prepare(self) -> None:
        """Find a replica, if the stream has none or is due to look for a better one."""
        if (
            self._lease
            and not self._blocks
            and time.monotonic() - self._lease.since > LEASE_SECONDS
        ):
            self.close()
        if not self._lease:
            self._lease = await self._decoders.lease(self._setup, self._memory, self._blocks)

    async def decide(self, boundary: Boundary, heard_at: float) -> Answer:
        for attempt in range(ATTEMPTS):
            await self.prepare()
            if self._lease and (
                answer := await self._decoders.ask(self._lease, boundary, heard_at)
            ):
                self._memory = answer.memory
                self._blocks = [*self._blocks, boundary.block] if answer.memory.tokens else []
                return answer
            self._decoders.monitor.moves.inc()
            self.close()
            await asyncio.sleep(0.2 * attempt**2)  # Serve takes a moment to learn of a death.
        raise Refusal("decoder_failed", "the decoder keeps failing on this audio")

    def change(self, setup: Setup) -> None:
        """Only between sentences."""
        self._setup = setup
        self.close()

    def close(self) -> None:
        if self._lease:
            self._lease.call.cancel()
        self._lease = None
