"""The Ray Data stream that brings each training worker its part of a feed."""

import pickle
import time
from collections.abc import Iterator
from typing import Any, Protocol

from earvox.errors import UserError
from earvox.pipelines import dataflow
from earvox.training.order import Order

TASK_BYTES = 2**25  # read by one task
READERS = {"cpu": 1, "cuda": 3}  # for each worker
REST_SECONDS = 0.1


class Feed(Protocol):
    @property
    def order(self) -> Order: ...

    @property
    def example_bytes(self) -> float: ...

    def passes(self, update: int, rank: int) -> list[list[Any]]: ...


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
