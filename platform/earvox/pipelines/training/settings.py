"""The training jobs' settings."""

from importlib.util import find_spec
from typing import TYPE_CHECKING, Annotated, ClassVar, Literal

from pydantic import AfterValidator, Field

from earvox import uris
from earvox.engines import check_installed
from earvox.errors import UserError
from earvox.pipelines.settings import Languages, Settings, as_set
from earvox.prompts import MULTI_TURN, SINGLE_TURN, ProtocolName
from earvox.training.plan import Habits, Plan

if TYPE_CHECKING:
    from earvox.models.checkpoint import Checkpoint

Folder = Annotated[str, Field(min_length=1), AfterValidator(uris.absolute)]
Logger = Literal["tensorboard", "csv", "json", "mlflow", "wandb"]
LOGGER_PACKAGES = {"mlflow", "wandb"}


class Fitting(Settings, frozen=True):
    """What every training has."""

    chains: Folder
    to: Languages | None = None
    margin: float | None = Field(None, ge=0, lt=1)
    updates: int | None = Field(None, gt=0, le=10**7)
    learning_rate: float | None = Field(None, gt=0, le=1)
    batch_size: int | None = Field(None, gt=0, le=4096)
    seed: int = Field(0, ge=0, lt=2**32)

    # Results do not depend on the settings that are excluded from a dump.
    out: Folder = Field(exclude=True)
    workers: int | None = Field(None, gt=0, exclude=True)
    micro_batch: int | None = Field(None, gt=0, exclude=True)
    zero: int | None = Field(None, ge=0, le=3, exclude=True)
    offload: bool = Field(False, exclude=True)
    checkpoint_every: int | None = Field(None, gt=0, exclude=True)
    loggers: Annotated[list[Logger], AfterValidator(as_set)] = Field(
        ["tensorboard", "csv"], exclude=True
    )
    device: Literal["auto", "cpu", "cuda"] = Field("auto", exclude=True)
    engine: Literal["auto", "vllm", "transformers"] = Field("auto", exclude=True)

    def check_installed(self) -> None:
        if self.engine != "auto":
            check_installed(self.engine)
        if missing := [n for n in self.loggers if n in LOGGER_PACKAGES and not find_spec(n)]:
            raise UserError(f"--loggers {missing[0]}: it is not installed; install {missing[0]}")
        if (self.zero or self.offload) and not find_spec("deepspeed"):
            raise UserError("DeepSpeed is not installed; install the deepspeed extra, or --zero 0")
        if self.offload and self.zero_stage < 2:
            raise UserError("--offload needs --zero 2 or 3")

    @property
    def zero_stage(self) -> int:
        """0 trains without DeepSpeed."""
        return (2 if find_spec("deepspeed") else 0) if self.zero is None else self.zero


class TrainSettings(Fitting, frozen=True):
    command: ClassVar[str] = "train"

    protocol: ProtocolName | None = None
    rank: int = Field(32, gt=0, le=512)
    delays: float = Field(1.0, ge=0, le=1)
    candidates: int = Field(3, gt=0, le=64)
    features: Folder | None = Field(None, exclude=True)

    def habits(self, model: "Checkpoint") -> Habits:
        if not model.abilities.habits:
            raise UserError(f"{model.name} takes no adapters; use earvox train-policy")
        return model.abilities.habits

    def protocol_for(self, model: "Checkpoint") -> ProtocolName:
        known = model.abilities.protocols
        if self.protocol and self.protocol not in known:
            raise UserError(f"{model.name} cannot learn {self.protocol}; use {' or '.join(known)}")
        return self.protocol or (MULTI_TURN if MULTI_TURN in known else SINGLE_TURN)

    def plan(self, model: "Checkpoint", block_seconds: float, chains: int, steps: int) -> Plan:
        """For this many chains, with this many steps in all."""
        habits, protocol = self.habits(model), self.protocol_for(model)
        rows = chains if protocol == MULTI_TURN else steps
        size = self.batch_size or max(habits.least_chains, round(habits.batch_rows * chains / rows))
        return Plan(
            protocol,
            block_seconds,
            self.updates or habits.updates(chains, size),
            size,
            self.learning_rate or habits.learning_rate,
            self.rank,
            self.delays,
            self.seed,
            self.candidates,
        )


class PolicySettings(Fitting, frozen=True):
    command: ClassVar[str] = "train-policy"

    model: str | None = None  # to stand in front of
    llm: str | None = None  # to train a Bestow around
    encoder: str | None = None
    size: Literal["small", "paper"] | None = None
    rank: int = Field(8, gt=0, le=512)
    block_seconds: float | None = None
    noise: Folder | None = None
