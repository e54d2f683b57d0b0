"""simulstream's protocol. Each message also has the step's times, which its clients ignore."""

from earvox.audio import RATE
from earvox.decoding.session import Setup
from earvox.output import writer
from earvox.serving.decoder import Answer
from earvox.serving.refusals import Refusal
from earvox.serving.sockets import Connection, parsed

SUBTITLES = ("srt", "vtt")


class Simulstream(Connection):
    default_rate = RATE

    def begin(self, setup: Setup) -> None:
        asked = self.socket.query_params.get("subtitles", "").split(",")
        self._subtitles = {f: writer(f, setup.pair.target).piece for f in SUBTITLES if f in asked}

    async def take(self, frame: str | bytes) -> None:
        if isinstance(frame, bytes):
            return await self.hear(frame)
        try:
            message = parsed(frame)
        except Refusal as refusal:
            self.service.monitor.count(refusal)  # The protocol ignores it.
            return None
        languages = {
            "language": message.get("source_lang"),
            "to_language": message.get("target_lang"),
        }
        await self.configure(message.get("sample_rate"), **languages)
        if "end_of_stream" in message:
            await self.end_stream()
            await self.send({"end_of_processing": True})
        elif "flush" in message:
            await self.flush()
            await self.send({"flushed": True})

    async def emit(self, answer: Answer) -> None:
        step = answer.step
        await self.send(
            {
                **{"new": step.text, "deleted": "", "end_seconds": step.end_seconds},
                **{"speech": step.speech, "final": step.final},
                "compute_seconds": answer.compute_seconds,
                **{form: piece(step) for form, piece in self._subtitles.items()},
            }
        )

    async def explain(self, refusal: Refusal) -> None:
        await self.send({"error": refusal.message, "code": refusal.code})
