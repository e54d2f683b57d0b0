"""The settings of jobs over corpora. Commands check them before importing any job."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, Self, TypeVar

import pydantic
from pydantic import AfterValidator, Field

from earvox import uris
from earvox.blocks import BLOCK_SECONDS, MAX_BLOCK_SECONDS, MIN_BLOCK_SECONDS
from earvox.errors import UserError
from earvox.languages import language_code, target_code

Item = TypeVar("Item", str, float)
DEFAULT_MAX_SECONDS = 120.0


def as_set(items: Sequence[Item]) -> list[Item]:
    return sorted(set(items))


Languages = Annotated[
    list[Annotated[str, AfterValidator(target_code)]], Field(min_length=1), AfterValidator(as_set)
]
Margin = Annotated[float, Field(ge=0, lt=1)]


class Settings(pydantic.BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    def given(self, name: str) -> Any:
        """A setting, or None if it was left to its default."""
        return getattr(self, name) if name in self.model_fields_set else None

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


class ModelChoice(Settings, frozen=True):
    model: str | None = None
    source: Annotated[str, AfterValidator(language_code)] = "en"
    engine: Literal["auto", "vllm", "transformers"] = "auto"
    # Results do not depend on the settings that are excluded from a dump.
    device: Literal["auto", "cpu", "cuda"] = Field("auto", exclude=True)
    tensor_parallel: int = Field(1, gt=0, exclude=True)


class CorpusJob(ModelChoice, frozen=True):
    command: ClassVar[str]

    corpora: list[Annotated[str, AfterValidator(uris.absolute)]] = Field(min_length=1)
    split: str | None = None
    limit: int | None = Field(None, gt=0)
    to: Languages
    block_seconds: float = Field(BLOCK_SECONDS, ge=MIN_BLOCK_SECONDS, le=MAX_BLOCK_SECONDS)
    min_seconds: float = Field(0.2, ge=0.04)  # Less gives no audio token.
    max_seconds: float | None = Field(None, gt=0)

    out: str = Field(min_length=1, exclude=True)
    replicas: int | None = Field(None, gt=0, exclude=True)
    batch_size: int | None = Field(None, gt=0, le=4096, exclude=True)

    def longest_seconds(self, model_limit: float) -> float:
        """Of a recording, where the model takes `model_limit` in one piece."""
        return self._longest(model_limit, DEFAULT_MAX_SECONDS)

    def _longest(self, limit: float, default: float) -> float:
        longest = self.max_seconds or min(limit, default)
        if longest > limit:
            raise UserError(
                f"--max-seconds {longest:g}: this job and model take at most {limit:g} s"
            )
        if self.min_seconds > longest:
            raise UserError(f"--min-seconds is above --max-seconds ({longest:g}); lower it")
        return float(longest)


class SynthesisSettings(CorpusJob, frozen=True):
    command: ClassVar[str] = "synthesize"

    margins: Annotated[list[Margin], AfterValidator(as_set)] = Field([0.0], min_length=1)
    method: Literal["shared", "literal"] = "shared"


class AlignSettings(CorpusJob, frozen=True):
    command: ClassVar[str] = "align"

    word_model: str = "google-bert/bert-base-multilingual-cased"
    block_seconds: float = Field(MIN_BLOCK_SECONDS, ge=MIN_BLOCK_SECONDS, le=MAX_BLOCK_SECONDS)
