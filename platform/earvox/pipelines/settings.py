"""The settings that every job over a corpus has."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import pydantic
from pydantic import AfterValidator, Field

from earvox import storage
from earvox.blocks import BLOCK_SECONDS, MAX_BLOCK_SECONDS, MIN_BLOCK_SECONDS
from earvox.errors import UserError
from earvox.languages import language_code, target_code
from earvox.models.abilities import Abilities

Item = TypeVar("Item", str, float)


def as_set(items: Sequence[Item]) -> list[Item]:
    return sorted(set(items))


Languages = Annotated[
    list[Annotated[str, AfterValidator(target_code)]], Field(min_length=1), AfterValidator(as_set)
]


class Settings(pydantic.BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    @classmethod
    def parse(cls, **values: Any) -> Self:
        """From options as a user gave them. None leaves the default."""
        return cls._parsed(values, lambda name: "--" + name.replace("_", "-"))

    @classmethod
    def parse_keys(
        cls, prefix: str, values: Mapping[str, Any], unprefixed: Collection[str] = ()
    ) -> Self:
        """From a section of a recipe, whose keys start with `prefix` in messages."""
        return cls._parsed(
            values, lambda name: name if name in {*unprefixed, "to"} else prefix + name
        )

    @classmethod
    def _parsed(cls, values: Mapping[str, Any], spell: Callable[[str], str]) -> Self:
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            option = spell(str(first["loc"][0]))
            given = "" if first["type"] == "missing" else f" {first['input']}"
            raise UserError(f"{option}{given}: {first['msg'].lower()}") from error


class CorpusJob(Settings, frozen=True):
    command: ClassVar[str]

    corpora: list[Annotated[str, AfterValidator(storage.absolute)]] = Field(min_length=1)
    split: str | None = None
    limit: int | None = Field(None, gt=0)
    source: Annotated[str, AfterValidator(language_code)] = "en"
    to: Languages
    block_seconds: float = Field(BLOCK_SECONDS, ge=MIN_BLOCK_SECONDS, le=MAX_BLOCK_SECONDS)
    min_seconds: float = Field(0.2, ge=0.04)  # Less gives no audio token.
    max_seconds: float | None = Field(None, gt=0)
    model: str | None = None
    engine: Literal["auto", "vllm", "transformers"] = "auto"

    # Results do not depend on the settings that are excluded from a dump.
    out: str = Field(min_length=1, exclude=True)
    device: Literal["auto", "cpu", "cuda"] = Field("auto", exclude=True)
    replicas: int | None = Field(None, gt=0, exclude=True)
    tensor_parallel: int = Field(1, gt=0, exclude=True)
    batch_size: int | None = Field(None, gt=0, le=4096, exclude=True)

    def seconds_limit(self, abilities: Abilities) -> float:
        """The most that `max_seconds` may be."""
        return abilities.max_seconds
