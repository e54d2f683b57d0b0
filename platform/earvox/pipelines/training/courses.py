"""What the workers train. A course is small and holds no torch, until a worker loads it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Protocol

from earvox import uris
from earvox.models.bestow.config import BestowConfig
from earvox.models.checkpoint import Checkpoint, Pretrained
from earvox.training.plan import Plan, PolicyPlan, Schedule

if TYPE_CHECKING:
    from earvox.learner.learner import Learner, MakeOptimizer
    from earvox.learner.networks import Weights


class Networks(Protocol):
    def learner(self, make_optimizer: "MakeOptimizer") -> "Learner[Any]": ...

    def write(self, folder: str, weights: "Weights") -> None: ...


class Course(Protocol):
    @property
    def plan(self) -> Schedule: ...

    def load(self, device: str) -> Networks: ...


def candidate_uri(folder: str, update: int) -> str:
    return uris.join(folder, "candidates", f"update-{update:08d}")


@dataclass(frozen=True)
class AdapterCourse:
    plan: Plan
    model: Checkpoint
    longest_seconds: float  # of the recordings

    def load(self, device: str) -> Networks:
        from earvox.learner.networks import NewAdapter

        return NewAdapter(self.model, self.plan, self.longest_seconds, device)


@dataclass(frozen=True)
class PolicyCourse:
    plan: PolicyPlan
    model: Checkpoint
    sources: list[str]
    targets: list[str]

    @property
    def places(self) -> list[str]:
        return self.model.places

    def load(self, device: str) -> Networks:
        from earvox.learner.networks import NewPolicy

        return NewPolicy(self.model, self.plan, self.sources, self.targets, device)


@dataclass(frozen=True)
class BestowCourse:
    plan: PolicyPlan
    config: BestowConfig
    encoder: Pretrained | None

    @property
    def places(self) -> list[str]:
        return [self.config.llm, *([self.encoder.name] if self.encoder else [])]

    def load(self, device: str) -> Networks:
        from earvox.learner.networks import NewBestow

        return NewBestow(self.config, self.encoder, self.plan, device)
