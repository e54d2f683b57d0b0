"""A sweep's settings, and the operating points that they span."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Annotated, ClassVar, Literal, Self

from pydantic import AfterValidator, Field

from earvox import storage
from earvox.comet import DEFAULT_MODEL
from earvox.errors import UserError
from earvox.models import defaults
from earvox.models.abilities import Abilities
from earvox.models.adapter import Adapter
from earvox.models.checkpoint import Checkpoint
from earvox.pipelines.settings import CorpusJob, as_set
from earvox.policies import Confidence, make_policy, policy_class
from earvox.prompts import ProtocolName
from earvox.records import BASE, OperatingPoint

MAX_SECONDS = 3600.0  # History rolls over, so only memory limits a recording.


class SweepSettings(CorpusJob, frozen=True):
    command: ClassVar[str] = "sweep"

    adapter: list[str] = Field([BASE], min_length=1)
    protocol: Annotated[list[ProtocolName], AfterValidator(as_set)] = Field([])
    policy: Annotated[list[str], AfterValidator(as_set)] = Field([Confidence.name], min_length=1)
    values: Annotated[list[float], AfterValidator(as_set)] = Field([])
    merge_tail: bool = False
    lead_in: float = Field(0.0, ge=0, le=600)
    noise: Annotated[str, AfterValidator(storage.absolute)] | None = None
    seed: int = Field(0, ge=0)
    vad: Literal[False] = False  # A sweep of utterances measures the policy alone.
    calibration: int = Field(64, ge=0)

    allow_trained_on: bool = Field(False, exclude=True)
    comet: str = Field(DEFAULT_MODEL, exclude=True)  # empty for none

    def seconds_limit(self, abilities: Abilities) -> float:
        return MAX_SECONDS

    def resolved(self, adapters: Mapping[str, Adapter]) -> Self:
        """With each adapter by its folder, and the block length that they were trained with."""
        self._policies()
        asked = self.block_seconds if "block_seconds" in self.model_fields_set else None
        uris = as_set([adapters[name].uri if name != BASE else name for name in self.adapter])
        seconds = defaults.block_length(list(adapters.values()), asked)
        return self.model_copy(update={"adapter": uris, "block_seconds": seconds})

    def points(self, checkpoint: Checkpoint, adapters: Sequence[Adapter]) -> list[OperatingPoint]:
        by_uri = {adapter.uri: adapter for adapter in adapters}
        protocols: Sequence[str | None] = self.protocol or (None,)
        grid = product(self.adapter, protocols, self._policies())
        points = (
            defaults.operating_point(checkpoint, by_uri.get(adapter), protocol, *policy)
            for adapter, protocol, policy in grid
        )
        return list(dict.fromkeys(points))

    def _policies(self) -> list[tuple[str, float | None]]:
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
