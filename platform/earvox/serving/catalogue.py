"""What clients may ask for. They name what was configured, and never a path."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import pydantic

from earvox import uris
from earvox.decoding.session import Setup
from earvox.errors import UserError
from earvox.languages import language_code, language_name, target_code
from earvox.models import defaults
from earvox.models.adapter import Adapter, distinct, find_adapter
from earvox.models.checkpoint import Checkpoint
from earvox.models.wait_policy import WaitPolicy
from earvox.policies import policy_class
from earvox.prompts import Pair, ProtocolName
from earvox.records import BASE, OperatingPoint
from earvox.serving.refusals import Refusal
from earvox.serving.settings import ServeSettings

# What programs written for OpenAI send. Here they mean the default.
OPENAI_MODELS = ("whisper-1", "gpt-realtime-translate")


class Wishes(pydantic.BaseModel, frozen=True, str_max_length=200):
    """A socket's query parameters, or an upload's form fields."""

    model: str | None = None
    adapter: str | None = None
    protocol: ProtocolName | None = None
    policy: str | None = None
    value: float | None = None
    vad: bool | None = None
    language: str | None = None  # spoken
    to_language: str | None = None

    def but(self, given: Mapping[str, Any]) -> "Wishes":
        stated = {name: value for name, value in given.items() if value not in (None, "")}
        try:
            return Wishes.model_validate(self.model_dump() | stated)
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            raise Refusal("invalid_request", f"{first['loc'][0]}: {first['msg']}") from error


def named_adapters(entries: list[str]) -> dict[str, Adapter | None]:
    """The first is the default. The base model is among them, as None."""
    found: dict[str, Adapter | None] = {BASE: None} if entries[:1] == [BASE] else {}
    for entry in (entry for entry in entries if entry != BASE):
        name, equals, folder = entry.partition("=")
        is_named = equals and "/" not in name
        adapter = find_adapter(folder if is_named else entry)
        name = name if is_named else uris.name(adapter.uri.removesuffix("/adapter"))
        if name in {*found, BASE, ""}:
            raise UserError(f"the name {name!r} is taken; write --adapter NAME={adapter.uri}")
        found[name] = adapter
    return found | {BASE: None}


class Catalogue:
    def __init__(
        self,
        settings: ServeSettings,
        checkpoint: Checkpoint,
        adapters: Mapping[str, Adapter | None],
        wait_policy: WaitPolicy | None,
    ) -> None:
        is_path = checkpoint.name.startswith(("/", uris.S3))
        self.model = uris.name(checkpoint.name) if is_path else checkpoint.name
        self._settings, self._checkpoint = settings, replace(checkpoint, name=self.model)
        self.adapters, self.wait_policy, found = adapters, wait_policy, distinct(adapters.values())
        seconds = defaults.block_length(checkpoint, [*found, wait_policy], settings.block_seconds)
        self._decoding = defaults.Decoding(self._checkpoint, found, seconds, False, wait_policy)
        self._check_defaults()

    def run_on(self, engine: str) -> None:
        """Choosing the engine may start Ray, so it comes after the other checks."""
        self._decoding = replace(self._decoding, engine=engine)
        self._check_defaults()

    def _check_defaults(self) -> None:
        for name in self.adapters:
            point = self._point(name, Wishes())
            if to := self._settings.to:
                self._decoding.setup(self._decoding.pair(self._settings.source, to), point, False)

    def point(self, wishes: Wishes) -> OperatingPoint:
        if wishes.model not in (None, self.model, *self.adapters, *OPENAI_MODELS):
            raise Refusal("model_not_found", f"the model is {self.model}; see /v1/models")
        name = wishes.adapter or (wishes.model if wishes.model in self.adapters else None)
        try:
            return self._point(name or next(iter(self.adapters)), wishes)
        except UserError as error:
            raise Refusal("invalid_request", str(error)) from error

    def adapter(self, name: str) -> Adapter | None:
        if name not in self.adapters:
            raise Refusal("model_not_found", f"the adapters are {', '.join(self.adapters)}")
        return self.adapters[name]

    def _point(self, name: str, wishes: Wishes) -> OperatingPoint:
        adapter, ours = self.adapter(name), self._settings
        protocol = wishes.protocol or ours.protocol
        usual = self._decoding.point(adapter, protocol, ours.policy)
        policy, value = wishes.policy or usual.policy, wishes.value
        # The server's value was meant for one policy: the named one, or the default adapter's.
        meant = ours.policy or name == next(iter(self.adapters))
        if value is None and policy == usual.policy and meant:
            value = ours.value
        return self._decoding.point(adapter, protocol, policy, value)

    def setup(self, wishes: Wishes) -> Setup:
        ours, point = self._settings, self.point(wishes)
        vad = ours.vad if wishes.vad is None else wishes.vad
        try:
            source = language_code(wishes.language or ours.source)
            if not (target := wishes.to_language or ours.to or (source != "en" and "en")):
                raise UserError("no target language was given; name one, as in to_language=de")
            pair = Pair(source, target_code(target))
            if pair.source == pair.target:
                raise UserError(f"the speech is taken to be {source} too; give its `language`")
            if refusal := self._checkpoint.abilities.refusal(pair):
                raise UserError(refusal)
            return self._decoding.setup(pair, point, vad)
        except UserError as error:
            raise Refusal("invalid_language", str(error)) from error

    def listing(self) -> dict[str, Any]:
        """OpenAI's list of models, with what the page and sweeps need beside it."""
        abilities, first = self._checkpoint.abilities, next(iter(self.adapters))
        return {
            "object": "list",
            "data": [self._entry(self.model, first), *(self._entry(n, n) for n in self.adapters)],
            "model": self.model,
            "revision": self._checkpoint.revision,
            "block_seconds": self._decoding.block_seconds,
            "wait_policy_revision": self.wait_policy and self.wait_policy.revision,
            "language": self._settings.source,
            "to_language": self._settings.to,
            "sources": {code: language_name(code) for code in sorted(abilities.sources)},
            "targets": {code: language_name(code) for code in sorted(abilities.targets)},
            "pivot": abilities.pivot,
        }

    def _entry(self, name: str, adapter: str) -> dict[str, Any]:
        point, found = self._point(adapter, Wishes()), self.adapters[adapter]
        values = {*policy_class(point.policy).swept, point.value} - {None}
        return {
            **{"id": name, "object": "model", "created": 0, "owned_by": "earvox"},
            **{"adapter": adapter, "revision": found and found.revision},
            **{"protocol": point.protocol, "policy": point.policy, "value": point.value},
            "values": sorted(value for value in values if value is not None),
        }
