"""OpenAI's upload route, with vLLM's `to_language` and `stream`."""

import asyncio
import json
import time
import uuid
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, BinaryIO

import numpy as np
from starlette.datastructures import FormData, UploadFile
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import Message, Receive, Scope, Send

from earvox import audio
from earvox.decoding.session import Setup
from earvox.errors import BadRecord
from earvox.languages import language_name
from earvox.output import writer
from earvox.records import Step
from earvox.serving.catalogue import Wishes
from earvox.serving.decoder import Answer
from earvox.serving.guard import refused
from earvox.serving.refusals import Refusal
from earvox.serving.service import Service
from earvox.serving.settings import MAX_UPLOAD_BYTES
from earvox.serving.streams import Emit
from earvox.subtitles import Cues

MEDIA_TYPES = {"text": "text/plain", "srt": "text/plain", "vtt": "text/vtt"}
FORMATS = ("json", "verbose_json", *MEDIA_TYPES)
CHUNKS_AT_ONCE = 32


class Uploads:
    """An ASGI application, because a stream's slot has to last as long as its response."""

    def __init__(self, service: Service) -> None:
        self._service = service

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with self._service.admitted(), suppress(ClientDisconnect, TimeoutError):
                form = await self._form(scope, receive)
                try:
                    await _unless_gone(receive, self._respond(form, scope, receive, send))
                finally:
                    await form.close()
        except Refusal as refusal:
            await refused(self._service, refusal)(scope, receive, send)

    async def _form(self, scope: Scope, receive: Receive) -> FormData:
        declared, received = int(Request(scope).headers.get("content-length", 0)), 0

        async def limited() -> Message:
            nonlocal received
            if max(declared, received) > MAX_UPLOAD_BYTES:
                raise Refusal("too_large", f"an upload may hold {MAX_UPLOAD_BYTES >> 30} GiB")
            message = await self._service.from_client(receive)
            received += len(message.get("body", b""))
            return message

        if not Request(scope).headers.get("content-type", "").startswith("multipart/form-data"):
            raise Refusal("invalid_request", "send a multipart form, with the audio as `file`")
        try:
            return await Request(scope, limited).form(
                max_files=1, max_fields=64, max_part_size=2**16
            )
        except HTTPException as error:
            raise Refusal("invalid_request", f"the form is malformed: {error.detail}") from error

    async def _respond(self, form: FormData, scope: Scope, receive: Receive, send: Send) -> None:
        if not isinstance(upload := form.get("file"), UploadFile):
            raise Refusal("invalid_request", "there is no `file`; with curl, -F file=@talk.mp3")
        if (kind := str(form.get("response_format") or "json")) not in FORMATS:
            raise Refusal("invalid_request", f"response_format is one of {', '.join(FORMATS)}")
        streamed = str(form.get("stream")).lower() in ("true", "1")
        if streamed and kind not in ("json", "text"):
            raise Refusal("invalid_request", f"{kind} cannot be streamed; leave out `stream`")
        setup = self._service.catalogue.setup(Wishes().but(form))
        await _check(upload.file)
        if streamed:
            return await self._stream(upload.file, setup, send)
        steps: list[Step] = []

        async def keep(answer: Answer) -> None:
            steps.append(answer.step)

        await self._translate(upload.file, setup, keep)
        await _response(kind, steps, setup.pair.target)(scope, receive, send)

    async def _translate(self, file: BinaryIO, setup: Setup, emit: Emit) -> None:
        chunks = _chunks(file)
        async with self._service.stream(setup, audio.RATE, emit, is_live=False) as stream:
            while (samples := await asyncio.to_thread(_next, chunks)) is not None:
                await stream.push(samples)
            await stream.flush()

    async def _stream(self, file: BinaryIO, setup: Setup, send: Send) -> None:
        chunk = {"id": f"trsl-{uuid.uuid4().hex}", "object": "translation.chunk"}
        common = chunk | {"created": int(time.time()), "model": self._service.catalogue.model}

        async def event(data: object) -> None:
            body = f"data: {json.dumps(data)}\n\n".encode()
            async with asyncio.timeout(self._service.settings.idle_seconds):  # It may stop reading.
                await send({"type": "http.response.body", "body": body, "more_body": True})

        async def emit(answer: Answer) -> None:
            if text := answer.step.text:
                await event(common | {"choices": [{"delta": {"content": text}}]})

        headers = [(b"content-type", b"text/event-stream"), (b"cache-control", b"no-store")]
        await send({"type": "http.response.start", "status": 200, "headers": headers})
        try:
            await self._translate(file, setup, emit)
            await event(common | {"choices": [{"delta": {"content": ""}, "finish_reason": "stop"}]})
        except Refusal as refusal:
            self._service.monitor.count(refusal)
            await event({"error": refusal.as_openai()})
        await send({"type": "http.response.body", "body": b"data: [DONE]\n\n"})


async def _unless_gone(receive: Receive, work: Any) -> None:
    """Once the body is read, the only message left is that the client has gone."""
    tasks = working, _ = asyncio.ensure_future(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)
    if not working.cancelled():
        working.result()


def _chunks(file: BinaryIO) -> Iterator[np.ndarray]:
    file.seek(0)
    return audio.stream(file)


def _next(chunks: Iterator[np.ndarray]) -> np.ndarray | None:
    try:
        some = list(islice(chunks, CHUNKS_AT_ONCE))
    except BadRecord as reason:
        raise Refusal("invalid_audio", str(reason)) from reason
    return np.concatenate(some) if some else None


async def _check(file: BinaryIO) -> None:
    """Decodes it all, so that a bad or overlong file is refused before the model is spent on it."""
    chunks, count = _chunks(file), 0
    while (samples := await asyncio.to_thread(_next, chunks)) is not None:
        if (count := count + len(samples)) > audio.MAX_SECONDS * audio.RATE:
            raise Refusal("too_large", f"an upload may last {audio.MAX_SECONDS / 3600:g} hours")
    if not count:
        raise Refusal("invalid_audio", "the file has no samples")


def _response(kind: str, steps: Sequence[Step], language: str) -> Response:
    if kind in MEDIA_TYPES:
        piece, head, foot = writer(kind, language)
        body = "".join([head, *map(piece, steps), foot])
        return Response(body, 200, {"X-Content-Type-Options": "nosniff"}, MEDIA_TYPES[kind])
    text = "".join(step.text for step in steps)
    if kind == "json":
        return JSONResponse({"text": text})
    cues = Cues(language)
    segments = [
        {"id": cue.index - 1, "start": cue.start.total_seconds(), "end": cue.end.total_seconds()}
        | {"text": cues.unwrapped(cue)}
        for step in steps
        for cue in cues.add(step)
    ]
    about = {"language": language_name(language).lower(), "duration": steps[-1].end_seconds}
    return JSONResponse({"task": "translate", **about, "text": text, "segments": segments})
