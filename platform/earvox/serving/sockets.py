"""What the socket protocols share: the loop over messages, and PCM16 into a stream."""

import asyncio
import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any, ClassVar

import numpy as np
from starlette.websockets import WebSocket, WebSocketDisconnect, WebSocketState

from earvox.audio.decoding import MAX_RATE, MIN_RATE
from earvox.decoding.session import Setup
from earvox.serving.catalogue import Wishes
from earvox.serving.decoder import Answer
from earvox.serving.refusals import Refusal
from earvox.serving.service import Service
from earvox.serving.streams import Stream

SUBPROTOCOL = "realtime"  # A browser that offers its key as one needs another to be chosen.
MAX_REASON_BYTES = 123


class Connection(ABC):
    default_rate: ClassVar[int]

    def __init__(self, service: Service, socket: WebSocket) -> None:
        self.service, self.socket = service, socket
        self.wishes, self.rate, self.closed = Wishes(), self.default_rate, False
        self._stack = AsyncExitStack()
        self._stream: Stream | None = None
        self._odd_byte = b""

    async def greet(self) -> None:  # noqa: B027
        pass

    def begin(self, setup: Setup) -> None:  # noqa: B027
        """Called before the first step of each stream."""

    @abstractmethod
    async def take(self, frame: str | bytes) -> None: ...

    @abstractmethod
    async def emit(self, answer: Answer) -> None: ...

    @abstractmethod
    async def explain(self, refusal: Refusal) -> None: ...

    async def run(self) -> None:
        offered = self.socket.scope.get("subprotocols", ())
        await self.socket.accept(SUBPROTOCOL if SUBPROTOCOL in offered else None)
        with suppress(WebSocketDisconnect):
            try:
                with self.service.admitted():
                    async with self._stack:
                        await self._converse()
                await self.socket.close()
            except Refusal as refusal:
                await self.refuse(refusal)
                reason = refusal.message.encode()[:MAX_REASON_BYTES].decode(errors="ignore")
                await self.socket.close(refusal.close_code, reason)

    async def _converse(self) -> None:
        self.wishes = self.wishes.but(self.socket.query_params)
        self.service.catalogue.point(self.wishes)
        await self.greet()
        while not self.closed:
            try:
                message = await self.service.from_client(self.socket.receive)
            except Refusal:
                await self.flush()  # The client is owed the text of what it has sent.
                raise
            if message["type"] == "websocket.disconnect":
                raise WebSocketDisconnect
            await self.take(message["bytes"] if message.get("text") is None else message["text"])

    async def refuse(self, refusal: Refusal) -> None:
        self.service.monitor.count(refusal)
        await self.explain(refusal)

    async def send(self, message: Mapping[str, Any]) -> None:
        if self.socket.application_state == WebSocketState.DISCONNECTED:
            raise WebSocketDisconnect
        try:
            async with asyncio.timeout(self.service.settings.idle_seconds):
                await self.socket.send_text(json.dumps(message))
        except TimeoutError as error:  # It has stopped reading.
            raise WebSocketDisconnect from error

    async def configure(self, rate: object, **wishes: object) -> None:
        """New languages finish the sentence, and apply from there. None changes nothing."""
        wished = self.wishes.but(wishes)
        if rate not in (None, self.rate):
            if self._stream or not isinstance(rate, int) or not MIN_RATE <= rate <= MAX_RATE:
                span = f"{MIN_RATE} to {MAX_RATE}"
                raise Refusal("invalid_audio", f"set a sample rate of {span} before any audio")
            self.rate = rate
        if wished != self.wishes and (wished.to_language or self._stream):
            setup = self.service.catalogue.setup(wished)
            if self._stream:
                await self._stream.change(setup)
        self.wishes = wished

    async def hear(self, pcm: bytes) -> None:
        if not self._stream:
            self.begin(setup := self.service.catalogue.setup(self.wishes))
            opening = self.service.stream(setup, self.rate, self.emit)
            self._stream = await self._stack.enter_async_context(opening)
        pcm = self._odd_byte + pcm
        self._odd_byte = pcm[len(pcm) // 2 * 2 :]
        await self._stream.push(np.frombuffer(pcm, "<i2", len(pcm) // 2))

    async def flush(self) -> None:
        if self._stream:
            await self._stream.flush()

    async def end_stream(self) -> None:
        """Further audio is another recording's."""
        await self.flush()
        self._stream, self._odd_byte = None, b""
        await self._stack.aclose()


def parsed(frame: str | bytes) -> dict[str, Any]:
    with suppress(ValueError, RecursionError):
        if isinstance(frame, str) and isinstance(message := json.loads(frame), dict):
            return message
    raise Refusal("invalid_request", "the frame is not the text of a JSON object")
