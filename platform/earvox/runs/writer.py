"""How often finished batches become a shard."""

import time

from earvox.runs.folder import RunFolder
from earvox.runs.shard import Shard, merge

# Work is held for this share of the time run so far: a kill loses little, and files stay few.
HELD_SHARE = 0.05
MIN_HELD_SECONDS, MAX_HELD_SECONDS = 2.0, 300.0
MAX_HELD_ROWS = 50_000


class ShardWriter:
    def __init__(self, folder: RunFolder) -> None:
        self._folder = folder
        self._held: list[Shard] = []
        self._started = self._written = time.monotonic()

    def add(self, shard: Shard) -> None:
        self._held.append(shard)
        now = time.monotonic()
        patience = min(max(HELD_SHARE * (now - self._started), MIN_HELD_SECONDS), MAX_HELD_SECONDS)
        rows = sum(held.rows.num_rows for held in self._held)
        if now - self._written >= patience or rows >= MAX_HELD_ROWS:
            self.close()

    def close(self) -> None:
        """Write what is held."""
        held, self._held = self._held, []  # An interrupt during the write must not repeat it.
        if held:
            self._folder.add(merge(held))
        self._written = time.monotonic()
