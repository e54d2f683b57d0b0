"""Which slot of the key-value pool holds each position of each recent prompt.

Prompts that start alike share slots, so an utterance's prefixes form a tree.
"""

from collections.abc import Callable, Hashable
from typing import NamedTuple

import numpy as np

from earvox.blocks import Block
from earvox.prompts import Prompt

PADDING = 0  # a slot that is never handed out


class Placement(NamedTuple):
    slots: np.ndarray  # one for each position
    known: int  # leading positions whose slots an earlier prompt has claimed


class PrefixCache:
    def __init__(self, capacity: int, width: Callable[[Block], int]) -> None:
        self.capacity, self._width = capacity, width
        self.clear()

    def clear(self) -> None:
        # (the parent's last slot, a token or a block's key) to the item's own slots
        self._children: dict[tuple[Hashable, int | str], tuple[int, ...]] = {}
        self._free = list(range(self.capacity, PADDING, -1))
        self._used_at = np.zeros(self.capacity + 1, np.int64)
        self._clock = 0

    def reserve(self, count: int) -> None:
        """Forget the least recent prompts until `count` slots are free."""
        if len(self._free) >= count:
            return
        taken = np.flatnonzero(self._used_at)
        ages = self._used_at[taken]
        # A parent is used whenever its child is, so a cut by age leaves no orphans.
        wanted = min(len(taken), max(count - len(self._free), self.capacity // 4))
        freed = taken[ages <= np.partition(ages, wanted - 1)[wanted - 1]]
        self._used_at[freed] = 0
        alive = self._used_at.tolist()
        self._children = {key: slots for key, slots in self._children.items() if alive[slots[0]]}
        self._free += freed[::-1].tolist()

    def place(self, prompt: Prompt, root: Hashable = None) -> Placement:
        """Find or claim the prompt's slots. The caller fills those that it claims."""
        path: list[int] = []
        outside: list[int] = []  # A block that takes no position still needs a slot as its name.
        parent, known = root, 0
        for item in prompt:
            name, width = (item.key, self._width(item)) if isinstance(item, Block) else (item, 1)
            slots = self._children.get((parent, name))
            if slots is None:
                slots = self._children[parent, name] = self._claim(max(width, 1))
            else:
                known += width
            (path if width else outside).extend(slots)
            parent = slots[-1]
        self._clock += 1
        placed = np.array(path)
        self._used_at[placed] = self._used_at[outside] = self._clock
        return Placement(placed, known)

    def _claim(self, count: int) -> tuple[int, ...]:
        if count > len(self._free):
            raise MemoryError("the prompt is longer than the key-value cache")
        claimed = tuple(self._free[: -count - 1 : -1])
        del self._free[-count:]
        return claimed
