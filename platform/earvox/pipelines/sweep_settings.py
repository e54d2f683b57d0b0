"""A sweep's settings, and the operating points that they span."""

from collections.abc import Mapping, Sequence, Sized
from itertools import product
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Self

from pydantic import AfterValidator, Field

from earvox import uris
from earvox.comet import DEFAULT_MODEL
from earvox.engines import engine_for
from earvox.errors import UserError
from earvox.pipelines.settings import CorpusJob, as_set
from earvox.policies import Confidence, Learned, make_policy, policy_class
from earvox.prompts import ProtocolName
from earvox.records import BASE, MAX_SECONDS, OperatingPoint, Utterance

if TYPE_CHECKING:
    from earvox.models.adapter import Adapter
    from earvox.models.defaults import Decoding
    from earvox.models.wait_policy import WaitPolicy

MAX_STREAMS = 1024


class SweepSettings(CorpusJob, frozen=True):
    command: ClassVar[str] = "sweep"

    adapter: list[str] = Field([BASE], min_length=1)
    wait_policy: str | None = None
    protocol: Annotated[list[ProtocolName], AfterValidator(as_set)] = Field([])
    policy: Annotated[list[str], AfterValidator(as_set)] = Field([Confidence.name], min_length=1)
    values: Annotated[list[float], AfterValidator(as_set)] = Field([])
    merge_tail: bool = False
    lead_in: float = Field(0.0, ge=0, le=600)
    noise: Annotated[str, AfterValidator(uris.absolute)] | None = None
    seed: int = Field(0, ge=0)
    vad: bool | None = None
    paced: bool = False
    calibration: int = Field(64, ge=0)

    endpoint: str | None = Field(None, exclude=True)
    streams: int | None = Field(None, gt=0, le=MAX_STREAMS, exclude=True)
    allow_trained_on: bool = Field(False, exclude=True)
    comet: str = Field(DEFAULT_MODEL, exclude=True)  # empty for none

    def longest_seconds(self, model_limit: float) -> float:
        return self._longest(MAX_SECONDS, MAX_SECONDS)  # History rolls over.

    def uses_vad(self, utterance: Utterance, samples: Sized) -> bool:
        """By default for talks only: a sweep of utterances measures the policy alone."""
        from earvox.audio import Streamed

        is_talk = bool(utterance.segments) or isinstance(samples, Streamed)
        return is_talk and not self.merge_tail if self.vad is None else self.vad

    def check(self) -> None:
        self.policies()
        if self.vad and self.merge_tail:
            raise UserError("--merge-tail is for utterances; leave out it or --vad")
        if self.paced:
            raise UserError("--paced sends audio to a service; add --endpoint URL")

    def resolved(self, adapters: Mapping[str, "Adapter"], wait_policy: "WaitPolicy | None") -> Self:
        """With everything by its folder."""
        folders = as_set([adapters[name].uri if name != BASE else name for name in self.adapter])
        changes: dict[str, Any] = {
            "adapter": folders,
            "engine": engine_for(self.engine, self.policy),
        }
        if wait_policy:
            changes["wait_policy"] = wait_policy.uri
        return (self.with_wait_policy() if wait_policy else self).model_copy(update=changes)

    def with_wait_policy(self) -> Self:
        """That is swept unless others are named."""
        return self.model_copy(update={"policy": self.given("policy") or [Learned.name]})

    def points(self, decoding: "Decoding") -> list[OperatingPoint]:
        by_uri = {adapter.uri: adapter for adapter in decoding.adapters}
        protocols: Sequence[str | None] = self.protocol or (None,)
        grid = product(self.adapter, protocols, self.policies())
        points = [decoding.point(by_uri.get(name), way, *policy) for name, way, policy in grid]
        return list(dict.fromkeys(points))

    def policies(self) -> list[tuple[str, float | None]]:
        """`name` stands for its usual values, or for `values`; `name=3` for that one value."""
        entries = [entry.partition("=") for entry in self.policy]
        open_ = [
            name
            for name, is_set, _ in entries
            if not is_set and policy_class(name).default is not None
        ]
        if self.values and len(open_) != 1:
            raise UserError(
                "--values needs exactly one policy that takes a value;"
                " give the others theirs, as in --policy confidence,wait-k=2,wait-k=3"
            )
        return [
            (name, make_policy(name, value).value)
            for name, is_set, number in entries
            for value in (
                [_number(name, number)]
                if is_set
                else (name in open_ and self.values) or policy_class(name).swept
            )
        ]


def _number(policy: str, spelling: str) -> float:
    try:
        return float(spelling)
    except ValueError as error:
        raise UserError(f"--policy {policy}={spelling}: the value must be a number") from error
