"""The table of what is trained on, and the Ray Data stream that brings each worker its part."""

import pickle
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa

from earvox import storage
from earvox.decoding.session import HISTORY_TOKENS
from earvox.pipelines import stages
from earvox.pipelines.cluster import DECODER_CPUS
from earvox.prompts import Pair
from earvox.records import Chain, Rejection
from earvox.training.examples import Example, lesson_without_audio
from earvox.training.order import Order
from earvox.training.rows import RowMaker

TASK_BYTES = 2**25  # read by one task
TASKS = 2  # at a time, for each worker


def example_table(
    chains: Iterable[Chain],
    index: pa.Table,
    rows: RowMaker,
    block_seconds: float,
    withheld_identities: Collection[str],
) -> tuple[pa.Table, list[Rejection]]:
    """Each usable chain with its row of the features' index, and the chains that are left out."""
    places = {name: place for place, name in enumerate(index["id"].to_pylist())}
    samples, identities = index["samples"].to_pylist(), index["identity"].to_pylist()
    limit = min(HISTORY_TOKENS, rows.prompter.context_tokens)
    kept, pairs, deltas, left_out = [], [], [], []
    for chain in chains:
        if (place := places.get(chain.utterance.id)) is None:
            continue  # It is not needed, or could not be decoded.
        pair = Pair(str(chain.utterance.language), chain.target_language)
        texts = [step.text for step in chain.steps]
        length = rows.length(lesson_without_audio(pair, texts, samples[place], block_seconds))
        if identities[place] in withheld_identities:
            reason = "the same recording is withheld under another id"
        elif length > limit:
            reason = f"too long: a row of {length:,} tokens, and the limit is {limit:,}"
        else:
            kept.append(place)
            pairs.append(list(pair))
            deltas.append(texts)
            continue
        left_out.append(Rejection(chain.utterance.id, reason, chain.target_language))
    table = index.take(pa.array(kept, pa.int64()))
    for name, column in {"pair": pairs, "deltas": deltas}.items():
        table = table.append_column(name, pa.array(column, pa.list_(pa.string())))
    return table, left_out


class Feed(Protocol):
    @property
    def order(self) -> Order: ...

    @property
    def example_bytes(self) -> float: ...

    def passes(self, update: int, rank: int) -> list[list[Any]]: ...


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
        with storage.open_file(storage.join(self.folder, row["file"])) as file:
            states = file.read_at(row["bytes"], row["offset"])
        pair, counts = Pair(*row["pair"]), row["state_counts"]
        return Example(draw, pair, row["deltas"], row["samples"], counts, states)


def stream(feed: Any, updates: range, rank: int) -> Iterator[list[list[Any]]]:
    """One worker's passes for each of these updates, in order. `feed` is Ray's reference to one."""
    import ray

    whole = ray.get(feed)
    update_bytes = whole.example_bytes * whole.order.batch_size / whole.order.workers
    step = max(1, int(TASK_BYTES / update_bytes))
    data = stages.ray_data(ray, queued_bytes=int(4 * TASKS * step * update_bytes))
    data.DataContext.get_current().execution_options.preserve_order = True
    starts = [{"start": start} for start in updates[::step]]

    def read(row: dict[str, int]) -> stages.Row:
        own, known = range(row["start"], min(row["start"] + step, updates.stop)), ray.get(feed)
        return {"batch": pickle.dumps([known.passes(update, rank) for update in own])}

    tasks = data.from_items(starts, override_num_blocks=len(starts)).map(
        read, num_cpus=DECODER_CPUS, compute=data.TaskPoolStrategy(size=TASKS)
    )
    for batch in stages.unpacked(tasks):
        yield from batch
