"""Everything that decides an adapter's weights, apart from the model and the chains."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from earvox.prompts import ProtocolName

WARMUP_SHARE = 0.03
LEAST_UPDATES = 100


class Habits(NamedTuple):
    """What works for a kind of model, where the user does not say."""

    learning_rate: float
    batch_rows: int
    least_chains: int  # in a batch, however many rows they have
    most_updates: int
    most_epochs: float
    micro_batch: int  # chains in one pass

    def updates(self, chains: int, batch_size: int) -> int:
        enough = max(LEAST_UPDATES, math.ceil(self.most_epochs * chains / batch_size))
        return min(self.most_updates, enough)


PAPER = Habits(5e-6, 64, 1, 6000, 3, 4)
SMALL_OMNI = Habits(3e-3, 8, 8, 1000, 10, 8)
WHISPER = Habits(1e-4, 16, 4, 6000, 6, 2)
# By size, and by whether a Bestow is trained. The paper's 600 s are about 64 recordings.
POLICY_HABITS = {
    ("paper", True): Habits(2e-4, 64, 64, 180_000, 10, 16),
    ("paper", False): Habits(2e-4, 64, 64, 20_000, 10, 16),
    ("small", True): Habits(2e-3, 16, 16, 1000, 20, 8),
    ("small", False): Habits(2e-3, 16, 16, 1000, 15, 8),
}


@dataclass(frozen=True)
class Plan:
    protocol: ProtocolName
    block_seconds: float
    updates: int
    batch_size: int  # chains
    learning_rate: float
    rank: int
    delays: float
    seed: int
    candidates: int

    @property
    def alpha(self) -> int:
        return 2 * self.rank

    @property
    def candidate_updates(self) -> list[int]:
        """After which updates the adapter is kept as a candidate."""
        return sorted(
            {-(-self.updates * n // self.candidates) for n in range(1, self.candidates + 1)}
        )


@dataclass(frozen=True)
class PolicyPlan:
    """The same for a wait policy, and for a Bestow that is trained with it."""

    size: str
    block_seconds: float
    updates: int
    batch_size: int  # recordings
    learning_rate: float
    rank: int
    seed: int

    @property
    def candidate_updates(self) -> list[int]:
        return [self.updates]

    @property
    def block_lengths(self) -> list[float]:
        """For dynamic chunk training, in whole frames of 80 ms."""
        seconds = self.block_seconds
        half = max(2, round(seconds / 0.16)) * 0.08
        return [half, half, seconds, seconds, seconds, 2 * seconds]


Schedule = Plan | PolicyPlan


def learning_rate_at(plan: Schedule, done: int) -> float:
    """A linear rise, then a linear fall."""
    rise = (done + 1) / max(1, WARMUP_SHARE * plan.updates)
    return plan.learning_rate * min(rise, 1 - done / plan.updates)
