"""The audio of a policy's training, decoded and roughened for each update."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from earvox import audio, traces
from earvox.blocks import block_samples
from earvox.decoding.noise import recorded
from earvox.errors import BadRecord, Unreachable
from earvox.records import Rejection
from earvox.training import noises
from earvox.training.order import Order
from earvox.training.takes import Take, roughened, take

CLEAN_SHARE = 0.35  # of updates
MOST_ADDED_SECONDS = 7.0


@dataclass(frozen=True)
class TakesFeed:
    table: pa.Table  # of chains
    order: Order
    step_seconds: float  # of the chains
    noise: Sequence[str]  # recordings, which are mixed in beside generated noise

    @property
    def example_bytes(self) -> float:
        return 4 * audio.RATE * (self.order.sizes.mean() + MOST_ADDED_SECONDS / 2)

    def passes(self, update: int, rank: int) -> list[list[Take | Rejection]]:
        # An update's recordings are of like length, and grow alike, so that little is padded.
        rng = np.random.default_rng([self.order.seed, update, 2])
        added = block_samples(rng.uniform(0, MOST_ADDED_SECONDS) * (rng.random() > CLEAN_SHARE))
        return [[self._take(d, added) for d in draws] for draws in self.order.draws(update, rank)]

    def _take(self, draw: int, added: int) -> Take | Rejection:
        (chain,) = traces.chains(self.table.slice(self.order.chain(draw), 1))
        try:
            clean = take(draw, chain, audio.load(chain.utterance.audio))
        except Unreachable as reason:  # Passed over, all of them could be, and nothing learned.
            raise OSError(f"{reason}, for a worker: it is gone, or not on its node") from reason
        except BadRecord as reason:
            return Rejection(chain.utterance.id, str(reason))
        rng = np.random.default_rng([self.order.seed, draw, 0])
        return roughened(clean, added, block_samples(self.step_seconds), self._noise, rng)

    def _noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if self.noise and rng.random() < 0.5:
            return recorded(self.noise, rng, count)
        return noises.generated(rng, count)
