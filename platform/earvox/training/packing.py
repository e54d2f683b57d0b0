"""Rows as one tree of positions, with no padding, in which equal beginnings are computed once.

All rows of a language share the instruction, and a chain's rows share its audio and history.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from earvox.blocks import Block
from earvox.training.rows import Row

AUDIO = -1  # in place of a token


class Group(NamedTuple):
    """Rows that are attended over together."""

    nodes: np.ndarray  # every position on their paths, parents first
    own: int  # how many of the last `nodes` no earlier group has
    visible: np.ndarray | None  # (nodes, nodes); None where that is simply causal
    attended: Block | None  # the audio, if it takes no positions

    def seen_from(self, nodes: np.ndarray) -> np.ndarray:
        """The rows of `visible` for some of its nodes."""
        if self.visible is None:
            return self.nodes <= nodes[:, None]
        return self.visible[np.searchsorted(self.nodes, nodes)]


@dataclass
class Pack:
    tokens: list[int] = field(default_factory=list)  # by node
    positions: list[int] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)  # fill the AUDIO nodes, in order
    groups: list[Group] = field(default_factory=list)
    predicting: list[int] = field(default_factory=list)  # a node for each label
    labels: list[int] = field(default_factory=list)


def pack(chains: Iterable[Sequence[Row]], width: Callable[[Block], int]) -> Pack:
    """`chains` holds each chain's rows."""
    tree = _Tree(width)
    for rows in chains:
        if _attended(rows[0], width) is None:
            tree.add_group(rows)
        else:  # Each row attends to other audio, so they have nothing in common.
            for row in rows:
                tree.add_group([row])
    return tree.pack


def _attended(row: Row, width: Callable[[Block], int]) -> Block | None:
    return next((i for i in row.items if isinstance(i, Block) and not width(i)), None)


class _Tree:
    def __init__(self, width: Callable[[Block], int]) -> None:
        self.pack, self._width = Pack(), width
        self._children: dict[tuple[object, int | Block], range] = {}

    def add_group(self, rows: Sequence[Row]) -> None:
        before = len(self.pack.tokens)
        paths = [np.array(self._add_row(row)) for row in rows]
        nodes, visible = np.unique(np.concatenate(paths)), None
        if len(nodes) > max(map(len, paths)):
            visible = np.zeros((len(nodes), len(nodes)), bool)
            for path in paths:
                places = np.searchsorted(nodes, path)
                on_path = np.zeros(len(nodes), bool)
                on_path[places] = True
                visible[places] |= on_path
            visible = np.tril(visible)
        own = len(self.pack.tokens) - before
        self.pack.groups.append(Group(nodes, own, visible, _attended(rows[0], self._width)))

    def _add_row(self, row: Row) -> list[int]:
        path: list[int] = []
        parent: object = None
        for index, item in enumerate(row.items):
            if index >= len(row.items) - row.learned and isinstance(item, int):
                self.pack.predicting.append(path[-1])
                self.pack.labels.append(item)
            if index < len(row.items) - 1:  # The last predicts nothing.
                if (parent, item) not in self._children:
                    self._children[parent, item] = self._add_nodes(item, len(path))
                nodes = self._children[parent, item]
                path += nodes
                parent = nodes[-1] if nodes else item
        return path

    def _add_nodes(self, item: int | Block, position: int) -> range:
        tokens = [AUDIO] * self._width(item) if isinstance(item, Block) else [item]
        if tokens and isinstance(item, Block):
            self.pack.blocks.append(item)
        self.pack.tokens += tokens
        self.pack.positions += range(position, position + len(tokens))
        return range(len(self.pack.tokens) - len(tokens), len(self.pack.tokens))
