"""The table of what is trained on, and the Ray Data stream that brings each worker its part."""

import pickle
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import pyarrow as pa

from earvox import storage
from earvox.decoding.session import HISTORY_TOKENS
from earvox.pipelines import stages
from earvox.prompts import Pair
from earvox.records import Chain, Rejection
from earvox.training.examples import Example, lesson_without_audio
from earvox.training.order import Order
from earvox.training.rows import RowMaker

TASK_BYTES = 2**25  # read by one task
READERS = {"cpu": 1, "cuda": 3}  # for each worker
REST_SECONDS = 0.1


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


class _Reader:
    def __init__(self, feed: Feed, rank: int) -> None:
        self._feed, self._rank = feed, rank

    def __call__(self, row: dict[str, int]) -> stages.Row:
        own = [self._feed.passes(update, self._rank) for update in range(row["start"], row["end"])]
        return {"batch": pickle.dumps(own, protocol=5)}


def stream(feed: Feed, updates: range, rank: int, device: str) -> Iterator[list[list[Any]]]:
    """One worker's passes for each of these updates, in order."""
    import ray
    from ray.data._internal.execution.execution_callback import ExecutionCallback

    class Resting(ExecutionCallback):
        """While it is ahead of the worker, Ray Data's loop would spin and hold the GIL."""

        def on_execution_step(self, executor: Any) -> None:
            time.sleep(REST_SECONDS)

    update_bytes = feed.example_bytes * feed.order.batch_size / feed.order.workers
    step, readers = max(1, int(TASK_BYTES / update_bytes)), READERS[device]
    data = stages.ray_data(ray, queued_bytes=int(8 * readers * step * update_bytes))
    context = data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.custom_execution_callback_classes = [Resting]
    parts = [{"start": at, "end": min(at + step, updates.stop)} for at in updates[::step]]
    # Between tasks Ray would stop their idle processes, and start new ones.
    pool = data.ActorPoolStrategy(size=readers, max_tasks_in_flight_per_actor=2)
    read = data.from_items(parts, override_num_blocks=len(parts)).map(
        _Reader, fn_constructor_args=(feed, rank), num_cpus=0, compute=pool
    )
    for batch in stages.unpacked(read):
        yield from batch
