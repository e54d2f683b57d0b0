"""The table of what is trained on, and the Ray Data stream that brings each worker its part."""

import pickle
import time
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from functools import cache
from itertools import islice
from typing import Any, Protocol

import pyarrow as pa

from earvox import storage
from earvox.blocks import block_samples
from earvox.decoding.session import HISTORY_TOKENS
from earvox.errors import UserError
from earvox.pipelines import dataflow
from earvox.prompts import Pair
from earvox.records import Chain, Rejection
from earvox.training.examples import Example, lesson_without_audio
from earvox.training.order import Order
from earvox.training.rows import RowMaker

TASK_BYTES = 2**25  # read by one task
READERS = {"cpu": 1, "cuda": 3}  # for each worker
REST_SECONDS = 0.1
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

    remaining, parts = usable(), []
    while some := list(islice(remaining, 4096)):
        parts.append(pa.RecordBatch.from_pylist(some, _LESSONS))
    lessons = pa.Table.from_batches(parts, _LESSONS).combine_chunks()
    table = index.take(lessons["place"])
    for name in ("pair", "deltas"):
        table = table.append_column(name, lessons[name])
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

    def __call__(self, row: dict[str, int]) -> dict[str, bytes]:
        own: object
        try:
            own = [self._feed.passes(at, self._rank) for at in range(row["start"], row["end"])]
        except (OSError, UserError) as error:  # Ray would pass on only that something failed.
            own = OSError(str(error))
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
    data = dataflow.ray_data(ray, queued_bytes=int(8 * readers * step * update_bytes))
    context = data.DataContext.get_current()
    context.execution_options.preserve_order = True
    context.custom_execution_callback_classes = [Resting]
    parts = [{"start": at, "end": min(at + step, updates.stop)} for at in updates[::step]]
    # Between tasks Ray would stop their idle processes, and start new ones.
    pool = data.ActorPoolStrategy(size=readers, max_tasks_in_flight_per_actor=2)
    read = data.from_items(parts, override_num_blocks=len(parts)).map(
        _Reader, fn_constructor_args=(feed, rank), num_cpus=0, compute=pool
    )
    for batch in dataflow.values(read):
        if isinstance(batch, OSError):
            raise batch
        yield from batch
