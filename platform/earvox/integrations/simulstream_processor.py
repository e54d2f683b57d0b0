"""For simulstream's `type: earvox.integrations.simulstream_processor.EarvoxProcessor`."""

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
from simulstream.server.speech_processors import SpeechProcessor
from simulstream.server.speech_processors.incremental_output import IncrementalOutput

from earvox.errors import UserError
from earvox.languages import UNSPACED, language_code
from earvox.records import Step
from earvox.translator import Stream, Translator

CHUNK_SECONDS = 0.1  # Small, so that a block's text is not held up to the end of a later chunk.
_LOADING = ("model", "adapter", "wait_policy", "engine", "device")
_SESSION = ("to", "source", "protocol", "policy", "value", "block_seconds", "vad")


def _picked(config: SimpleNamespace, names: Sequence[str]) -> dict[str, Any]:
    return {name: getattr(config, name) for name in names if hasattr(config, name)}


class EarvoxProcessor(SpeechProcessor):
    translator: Translator | None = None  # shared by the server's pool of processors

    def __init__(self, config: SimpleNamespace) -> None:
        super().__init__(config)
        self._spaced = True
        self._stream: Stream | None = None
        self._options = _picked(config, _SESSION)

    @classmethod
    def load_model(cls, config: SimpleNamespace) -> None:
        if cls.translator is None:
            cls.translator = Translator(**_picked(config, _LOADING)).load()

    @property
    def speech_chunk_size(self) -> float:
        return float(getattr(self.config, "speech_chunk_size", CHUNK_SECONDS))

    def set_source_language(self, language: str) -> None:
        self._options["source"] = language

    def set_target_language(self, language: str) -> None:
        self._options["to"] = language

    def process_chunk(self, waveform: np.ndarray) -> IncrementalOutput:
        if self._stream is None:
            if self.translator is None or "to" not in self._options:
                raise UserError("no target language; send target_lang, or set `to` in the YAML")
            self._stream = self.translator.session(**self._options)
            self._spaced = language_code(self._options["to"]) not in UNSPACED
        return self._output(self._stream.push(waveform))

    def end_of_stream(self) -> IncrementalOutput:
        stream, self._stream = self._stream, None
        return self._output(stream.finish() if stream else [])

    def tokens_to_string(self, tokens: list[str]) -> str:
        """simulstream appends this to the text so far, so every word brings its space."""
        return "".join(f" {token}" if self._spaced else token for token in tokens)

    def clear(self) -> None:
        self._stream, self._options = None, _picked(self.config, _SESSION)

    def _output(self, steps: Sequence[Step]) -> IncrementalOutput:
        text = "".join(step.text for step in steps)
        return IncrementalOutput(text.split() if self._spaced else list(text), text, [], "")
