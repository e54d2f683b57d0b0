"""The ways in which a threshold holds text back, drawn at random for one chain's history."""

import random

STALLED_SHARE = 0.5  # These commit nothing for one stretch, of any length.
# These leave their last few units to the end. Otherwise a model learns that a last block with
# little speech adds no text, and loses the words that it was unsure of.
UNFINISHED_SHARE, UNFINISHED_UNITS = 0.6, (1, 1, 2, 3)


class Delays:
    def __init__(self, boundaries: int, rng: random.Random) -> None:
        self._rng, self._before_last = rng, boundaries - 2
        self._holding, self._stall = rng.random(), range(0)
        if rng.random() < STALLED_SHARE:
            self._holding /= 2
            # Drawn from beyond both ends, so that many last from the start or to the end.
            self._stall = range(*sorted(rng.sample(range(-1, boundaries + 2), 2)))

    def committed(self, boundary: int, owed: int) -> int:
        """How many of the units that are due at a boundary its history commits."""
        rng = self._rng
        if not owed or boundary in self._stall:
            return 0
        if boundary == self._before_last and rng.random() < UNFINISHED_SHARE:
            return max(0, owed - rng.choice(UNFINISHED_UNITS))
        return rng.choice([0, rng.randrange(owed)]) if rng.random() < self._holding else owed
