"""What an adapter is trained on: each chain with its stored audio states."""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any

import pyarrow as pa
from more_itertools import chunked

from earvox import storage, uris
from earvox.blocks import block_samples
from earvox.decoding.session import HISTORY_TOKENS
from earvox.prompts import Pair
from earvox.records import Chain, Rejection
from earvox.training.examples import Example, lesson_without_audio
from earvox.training.order import Order
from earvox.training.rows import RowMaker

_LESSONS = pa.schema(
    {"place": pa.int64(), "pair": pa.list_(pa.string()), "deltas": pa.list_(pa.string())}
)


def example_table(
    chains: Iterable[Chain],
    index: pa.Table,
    rows: RowMaker,
    block_seconds: float,
    withheld_identities: Collection[str],
) -> tuple[pa.Table, list[Rejection]]:
    """Each usable chain with its row of the features' index, and the chains that are left out."""
    places = {name: place for place, name in enumerate(index["id"].to_pylist())}
    limit = min(HISTORY_TOKENS, rows.prompter.context_tokens)
    left_out = []

    @cache
    def textless(pair: Pair, steps: int) -> int:
        """No less than the length of a row of so many steps, without its text."""
        samples = (steps + 1) * block_samples(block_seconds)
        return rows.length(lesson_without_audio(pair, [""] * steps, samples, block_seconds))

    def refusal(place: int, pair: Pair, texts: list[str]) -> str | None:
        if index["identity"][place].as_py() in withheld_identities:
            return "the same recording is withheld under another id"
        # Building the row is slow, and no token is shorter than a byte.
        if textless(pair, len(texts)) + 1 + len("".join(texts).encode()) <= limit:
            return None
        samples = index["samples"][place].as_py()
        length = rows.length(lesson_without_audio(pair, texts, samples, block_seconds))
        too_long = f"too long: a row of {length:,} tokens, and the limit is {limit:,}"
        return too_long if length > limit else None

    def usable() -> Iterator[dict[str, Any]]:
        for chain in chains:
            if (place := places.get(chain.utterance.id)) is None:
                continue  # It is not needed, or could not be decoded.
            pair = Pair(str(chain.utterance.language), chain.target_language)
            if reason := refusal(place, pair, texts := [step.text for step in chain.steps]):
                left_out.append(Rejection(chain.utterance.id, reason, chain.target_language))
            else:
                yield {"place": place, "pair": list(pair), "deltas": texts}

    parts = [pa.RecordBatch.from_pylist(some, _LESSONS) for some in chunked(usable(), 4096)]
    lessons = pa.Table.from_batches(parts, _LESSONS).combine_chunks()
    table = index.take(lessons["place"])
    for name in ("pair", "deltas"):
        table = table.append_column(name, lessons[name])
    return table, left_out


@dataclass(frozen=True)
class StatesFeed:
    table: pa.Table
    folder: str  # of the features
    order: Order

    @property
    def example_bytes(self) -> float:
        return self.table["bytes"].to_numpy().mean()

    def passes(self, update: int, rank: int) -> list[list[Example]]:
        return [list(map(self._example, draws)) for draws in self.order.draws(update, rank)]

    def _example(self, draw: int) -> Example:
        (row,) = self.table.slice(self.order.chain(draw), 1).to_pylist()
        with storage.open_file(uris.join(self.folder, row["file"])) as file:
            states = file.read_at(row["bytes"], row["offset"])
        pair, counts = Pair(*row["pair"]), row["state_counts"]
        return Example(draw, pair, row["deltas"], row["samples"], counts, states)
