"""The settings that every job over a corpus has."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self, TypeVar

import pydantic
from pydantic import AfterValidator, Field

from earvox import storage
from earvox.blocks import BLOCK_SECONDS
from earvox.errors import UserError
from earvox.languages import language_code, target_code

Item = TypeVar("Item", str, float)
DEFAULT_MAX_SECONDS = 120.0


def as_set(items: Sequence[Item]) -> list[Item]:
    return sorted(set(items))


class Settings(pydantic.BaseModel, extra="forbid", frozen=True, allow_inf_nan=False):
    @classmethod
    def parse(cls, **values: Any) -> Self:
        """From options as a user gave them. None leaves the default."""
        try:
            return cls(**{name: value for name, value in values.items() if value is not None})
        except pydantic.ValidationError as error:
            first = error.errors()[0]
            option = "--" + str(first["loc"][0]).replace("_", "-")
            given = "" if first["type"] == "missing" else f" {first['input']}"
            raise UserError(f"{option}{given}: {first['msg'].lower()}") from error


class CorpusJob(Settings, frozen=True):
    corpora: list[Annotated[str, AfterValidator(storage.absolute)]] = Field(min_length=1)
    split: str | None = None
    limit: int | None = Field(None, gt=0)
    source: Annotated[str, AfterValidator(language_code)] = "en"
    to: Annotated[
        list[Annotated[str, AfterValidator(target_code)]],
        Field(min_length=1),
        AfterValidator(as_set),
    ]
    block_seconds: float = Field(BLOCK_SECONDS, ge=0.16, le=30)
    min_seconds: float = Field(0.2, ge=0.04)  # Less gives no audio token.
    max_seconds: float | None = Field(None, gt=0)
    model: str | None = None
    engine: Literal["auto", "vllm", "transformers"] = "auto"

    out: str = Field(min_length=1)
    device: Literal["auto", "cpu", "cuda"] = "auto"
    replicas: int | None = Field(None, gt=0)
    tensor_parallel: int = Field(1, gt=0)
    batch_size: int | None = Field(None, gt=0, le=4096)

    def results_depend_on(self) -> dict[str, Any]:
        """The settings that stay the same in one output folder."""
        return self.model_dump(
            exclude={"out", "device", "replicas", "tensor_parallel", "batch_size"}
        )
