"""For `simuleval --agent-class earvox.integrations.simuleval_agent.EarvoxAgent`."""

from argparse import ArgumentParser, Namespace
from typing import Any

import numpy as np
from simuleval.agents import Action, ReadAction, SpeechToTextAgent, WriteAction

from earvox.errors import UserError
from earvox.translator import Stream, Translator

_LOADING = ("model", "adapter", "wait_policy", "engine", "device")
_SESSION = {
    "to": str,
    "from": str,
    "protocol": str,
    "policy": str,
    "value": float,
    "block-seconds": float,
}


class EarvoxAgent(SpeechToTextAgent):
    def __init__(self, args: Namespace) -> None:
        prefixed = (
            (name, value) for name, value in vars(args).items() if name.startswith("earvox_")
        )
        options = {
            name.removeprefix("earvox_"): value for name, value in prefixed if value is not None
        }
        self._translator = Translator(**{name: options.pop(name, None) for name in _LOADING})
        self._options: dict[str, Any] = {"source": options.pop("from", "en"), **options}
        self._translator.load()  # Now, or the first utterance's computation time would include it.
        self._stream: Stream | None = None
        super().__init__(args)

    @staticmethod
    def add_args(parser: ArgumentParser) -> None:
        for key, kind in (dict.fromkeys(_LOADING, str) | _SESSION).items():
            name = key.replace("_", "-")
            parser.add_argument(f"--earvox-{name}", type=kind, help=f"as earvox translate --{name}")
        parser.add_argument("--earvox-vad", action="store_true", help="for unsegmented audio")

    def reset(self) -> None:
        super().reset()
        self._stream, self._heard = None, 0

    def policy(self) -> Action:
        states, steps = self.states, []
        if len(states.source) > self._heard:
            self._stream = self._stream or self._open()
            samples = np.array(states.source[self._heard :], np.float32)
            self._heard = len(states.source)
            steps += self._stream.push(samples.reshape(len(samples), -1).mean(1))
        if states.source_finished and self._stream:
            steps += self._stream.finish()
        text = "".join(step.text for step in steps).strip()
        if text or states.source_finished:
            return WriteAction(text, finished=states.source_finished)
        return ReadAction()

    def _open(self) -> Stream:
        named = self.states.tgt_lang
        options: dict[str, Any] = {"to": named} if named and isinstance(named, str) else {}
        options |= self._options
        if "to" not in options:
            raise UserError("no target language; add --earvox-to de, or SimulEval's --tgt-lang")
        return self._translator.session(rate=self.states.source_sample_rate, **options)
