"""A Bestow's config.json."""

from typing import Any, Literal, Self

import pydantic

from earvox.errors import UserError
from earvox.models.shapes import ReaderShape

FORMAT_VERSION = 1
WEIGHTS = "model.safetensors"  # all but the language model's own
BLOCK_SECONDS = 0.64  # the paper's
FRAME_SECONDS = 0.08  # for each of the encoder's states
LEAST_WINDOW_SECONDS = 30.0


class BestowConfig(pydantic.BaseModel, frozen=True):
    model_type: Literal["bestow"] = "bestow"
    format_version: int = FORMAT_VERSION
    llm: str
    llm_revision: str
    rank: int
    encoder: dict[str, Any]
    standardized: bool  # The log-mel frames are. A pretrained encoder takes them as they come.
    conditioning: ReaderShape
    sources: list[str]
    targets: list[str]
    block_seconds: float
    trained_seconds: float  # of its longest recording

    @property
    def window_seconds(self) -> float:
        return max(LEAST_WINDOW_SECONDS, self.trained_seconds)

    @classmethod
    def parse(cls, values: dict[str, Any]) -> Self:
        try:
            config = cls.model_validate(values)
        except pydantic.ValidationError as error:
            field = error.errors()[0]["loc"][0]
            raise UserError(f"this Bestow's config.json is damaged at {field}") from error
        if config.format_version > FORMAT_VERSION:
            raise UserError("this Bestow was written by a newer earvox; upgrade to open it")
        return config
