"""Everything that decides an adapter's weights, apart from the model and the chains."""

from dataclasses import dataclass
from typing import NamedTuple

from earvox.prompts import ProtocolName

WARMUP_SHARE = 0.03


class Habits(NamedTuple):
    """What works for a kind of model, where the user does not say."""

    learning_rate: float
    batch_rows: int
    least_chains: int  # in a batch, however many rows they have
    most_updates: int
    most_epochs: float
    micro_batch: int  # chains in one pass


PAPER = Habits(5e-6, 64, 1, 6000, 3, 4)
SMALL_OMNI = Habits(3e-3, 8, 8, 1000, 10, 8)
WHISPER = Habits(1e-4, 16, 4, 6000, 6, 2)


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

    def learning_rate_at(self, done: int) -> float:
        """A linear rise, then a linear fall."""
        rise = (done + 1) / max(1, WARMUP_SHARE * self.updates)
        return self.learning_rate * min(rise, 1 - done / self.updates)
