"""The two shapes of a forward pass: many tokens over the shared pool, or one more token a row."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from earvox.engines.prefix_cache import PADDING
from earvox.models import onednn
from earvox.models.family import Heads

GROWTH = 32  # positions added at a time to the rows that are being decoded


class Span(NamedTuple):
    """Positions `start` to `end` of a row, which attend to all of the row up to themselves."""

    row: int
    start: int
    end: int


def _attend(q: Tensor, kv: Tensor, bias: Tensor) -> Tensor:
    """`q` is (rows, queries, heads, size) and `kv` (2, rows, cached heads, length, size).

    Heads that share a cached head become more queries of it, which every kernel supports.
    """
    rows, queries, heads, size = q.shape
    grouped = q.transpose(1, 2).reshape(rows, kv.shape[2], -1, size)
    mixed = F.scaled_dot_product_attention(grouped, kv[0], kv[1], bias)
    return mixed.reshape(rows, heads, queries, size).transpose(1, 2)


def _attend_audio(q: Tensor, states: Tensor) -> tuple[Tensor, Tensor]:
    """`q` is (rows, queries, heads, width) and `states` (rows, frames, width). With the weights."""
    weights = _product(q.flatten(1, 2), states).softmax(-1)
    return _product(weights, states.mT).view(q.shape), weights.unflatten(1, q.shape[1:3])


def _product(left: Tensor, right: Tensor) -> Tensor:
    if onednn.suits(left):
        return torch.stack([onednn.linear(*row) for row in zip(left, right, strict=True)])
    return left @ right.mT


def _bias(visible: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.zeros_like(visible, dtype=dtype).masked_fill_(~visible, -torch.inf)


def _gather(layer: Tensor, table: Tensor) -> Tensor:
    """From (slots, 2, heads, size) to (2, rows, heads, length, size)."""
    return layer.index_select(0, table.flatten()).unflatten(0, table.shape).permute(2, 0, 3, 1, 4)


class _Queries:
    """Positions `starts` to `ends` of the lines of a table: packed in a row, or padded."""

    def __init__(self, starts: np.ndarray, ends: np.ndarray, like: Tensor) -> None:
        grid = starts[:, None] + np.arange((ends - starts).max())
        real = grid < ends[:, None]
        packed = np.zeros(real.shape, np.int64)  # Padding repeats the first query.
        packed[real] = np.arange(real.sum())
        lines, offsets, self._packed, self._grid = (
            torch.from_numpy(array).to(like.device) for array in (*real.nonzero(), packed, grid)
        )
        self.real, self.positions = (lines, offsets), self._grid[lines, offsets]
        visible = torch.arange(ends.max(), device=like.device) <= self._grid[:, None, :, None]
        self._bias = _bias(visible, like.dtype)

    def padded(self, q: Tensor) -> Tensor:
        return q.index_select(0, self._packed.flatten()).unflatten(0, self._packed.shape)

    def attend(self, q: Tensor, kv: Tensor) -> Tensor:
        if self._bias.shape[2] == self._grid.shape[1]:
            self._bias = self._bias.tile(q.shape[1] // kv.shape[2], 1)
        return _attend(self.padded(q), kv, self._bias)[self.real]


class Prefill:
    """Spans of several rows. Each layer stores all its new states before any span reads them,
    so a span may follow a prefix that another computes in the same pass.

    No layer reads the last one's output, so that has only the `wanted` last ones of each span.
    """

    def __init__(
        self,
        pool: Tensor,
        spans: Sequence[Span],
        wanted: Sequence[int],
        slots: Sequence[np.ndarray],
        audio: Sequence[Tensor],
        watched: Heads = (),
    ) -> None:
        self._pool, self._watched, self._last_layer = pool, watched, len(pool) - 1
        self.looked: list[Tensor] = []  # by layer: (wanted tokens, watched heads, frames)
        starts, ends = np.array([(span.start, span.end) for span in spans]).T
        table = np.full((len(spans), ends.max()), PADDING)
        for line, span in zip(table, spans, strict=True):
            line[: span.end] = slots[span.row][: span.end]
        self._queries, self._last = (_Queries(s, ends, pool) for s in (starts, ends - wanted))
        self.positions, self._table = self._queries.positions, torch.tensor(table).to(pool.device)
        self._new_slots = self._table[self._queries.real[0], self.positions]
        shifts = torch.from_numpy(np.cumsum(ends - starts) - ends).to(pool.device)
        self._wanted = shifts[self._last.real[0]] + self._last.positions
        self._audio = torch.stack([audio[span.row] for span in spans]) if audio else None

    def attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        self._pool[layer].index_copy_(0, self._new_slots, torch.stack([k, v], 1))
        if layer == self._last_layer:
            self._queries = self._last
        return self._queries.attend(self.kept(layer, q), _gather(self._pool[layer], self._table))

    def kept(self, layer: int, x: Tensor) -> Tensor:
        return x[self._wanted] if layer == self._last_layer else x

    def attend_audio(self, q: Tensor) -> Tensor:
        assert self._audio is not None
        mixed, weights = _attend_audio(self._queries.padded(q), self._audio)
        if self._watched:
            heads = [head for layer, head in self._watched if layer == len(self.looked)]
            looked = weights[:, :, heads][self._queries.real]
            self.looked.append(looked if self._queries is self._last else looked[self._wanted])
        return mixed[self._queries.real]


class Decoding:
    """Rows that grow a token at a time, in a copy of their states that is aligned on the right."""

    def __init__(self, pool: Tensor, slots: Sequence[np.ndarray], audio: Sequence[Tensor]) -> None:
        lengths = [len(row) for row in slots]
        self._column = max(lengths)
        table = np.full((len(slots), self._column + GROWTH), PADDING)
        for line, row in zip(table, slots, strict=True):
            line[self._column - len(row) : self._column] = row
        placed = torch.from_numpy(table).to(pool.device)
        # Each head's vector is picked on its own, so that one copy also puts them in order.
        heads, size = pool.shape[-2:]
        within = torch.arange(2 * heads, device=pool.device).view(2, 1, heads, 1)
        vectors = placed[:, None] * (2 * heads) + within
        self._kv = [F.embedding(vectors, layer.view(-1, size)) for layer in pool]
        self.positions = torch.tensor(lengths, device=pool.device)
        columns = torch.arange(table.shape[1], device=pool.device)
        self._bias = _bias(
            columns >= self._column - self.positions[:, None, None, None], pool.dtype
        )
        self._audio = torch.stack(list(audio)) if audio else None

    def attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        kv, end = self._kv[layer], self._column + 1
        kv[0, :, :, self._column], kv[1, :, :, self._column] = k, v
        return _attend(q[:, None], kv[:, :, :, :end], self._bias[..., :end])[:, 0]

    def kept(self, layer: int, x: Tensor) -> Tensor:
        return x

    def attend_audio(self, q: Tensor) -> Tensor:
        assert self._audio is not None
        return _attend_audio(q[:, None], self._audio)[0][:, 0]

    def advance(self) -> None:
        self.positions = self.positions + 1
        self._column += 1
        if self._column == self._bias.shape[-1]:
            self._bias = F.pad(self._bias, (0, GROWTH))
            for layer, kv in enumerate(self._kv):
                self._kv[layer] = F.pad(kv, (0, 0, 0, GROWTH))

    def keep(self, rows: Tensor) -> "Decoding":
        self.positions, self._bias = self.positions[rows], self._bias[rows]
        for layer, kv in enumerate(self._kv):
            self._kv[layer] = kv.index_select(1, rows)
        if self._audio is not None:
            self._audio = self._audio[rows]
        return self
