"""The text part of OpenAI's realtime translation protocol."""

import base64
import time
import uuid
from functools import cached_property
from typing import Any

from earvox.serving.decoder import Answer
from earvox.serving.refusals import Refusal
from earvox.serving.sockets import Connection, parsed

NEVER_SECONDS = 10 * 365 * 86_400  # The protocol wants an expiry, and a session here has none.


class Realtime(Connection):
    default_rate = 24_000
    _cause: object = None  # the id of the event that is being refused

    async def greet(self) -> None:
        await self._event("session.created", session=self._session())

    async def take(self, frame: str | bytes) -> None:
        """A bad event is answered with an error, and the session goes on."""
        event: dict[str, Any] = {}
        try:
            pcm = await self._handle(event := parsed(frame))
        except Refusal as refusal:
            self._cause = event.get("event_id")
            return await self.refuse(refusal)
        if pcm:
            await self.hear(pcm)

    async def _handle(self, event: dict[str, Any]) -> bytes | None:
        match event.get("type"):
            case "session.input_audio_buffer.append":
                return _decoded(event.get("audio"))
            case "session.update":
                await self.configure(
                    _at(event, "session", "audio", "input", "format", "rate"),
                    language=_at(event, "session", "audio", "input", "language"),
                    to_language=_at(event, "session", "audio", "output", "language"),
                )
                await self._event("session.updated", session=self._session())
            case "session.input_audio_buffer.commit":
                await self.flush()
                await self._event("session.input_audio_buffer.committed")
            case "session.close":
                await self.flush()
                await self._event("session.closed")
                self.closed = True
            case other:
                raise Refusal("invalid_request", f"there is no event {str(other)[:80]!r}")
        return None

    async def emit(self, answer: Answer) -> None:
        if (step := answer.step).text:
            elapsed = round(1000 * step.end_seconds)
            await self._event(
                "session.output_transcript.delta", delta=step.text, elapsed_ms=elapsed
            )

    async def explain(self, refusal: Refusal) -> None:
        cause, self._cause = self._cause, None
        cause = cause if isinstance(cause, str) else None
        await self._event("error", error=refusal.as_openai() | {"event_id": cause})

    async def _event(self, kind: str, **fields: object) -> None:
        await self.send({"type": kind, "event_id": f"event_{uuid.uuid4().hex}", **fields})

    @cached_property
    def _identity(self) -> dict[str, Any]:
        return {
            **{"id": f"sess_{uuid.uuid4().hex}", "type": "translation"},
            "model": self.wishes.model or self.service.catalogue.model,
            "expires_at": int(time.time()) + NEVER_SECONDS,
        }

    def _session(self) -> dict[str, Any]:
        ours, wishes = self.service.settings, self.wishes
        heard = {"format": {"type": "audio/pcm", "rate": self.rate}}
        audio = {
            "input": heard | {"language": wishes.language or ours.source},
            "output": {"language": wishes.to_language or ours.to},
        }
        return self._identity | {"audio": audio}


def _at(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _decoded(audio: Any) -> bytes:
    try:
        return base64.b64decode(audio, validate=True)
    except (ValueError, TypeError) as error:
        raise Refusal("invalid_audio", "audio has to be PCM16 in base64") from error
