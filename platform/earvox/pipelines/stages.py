"""The Ray Data pipeline: tasks decode audio, and a pool of actors holds the engines.

Each Ray row is one pickled batch, so a batch reaches an engine whole and comes back whole.
"""

import gc
import logging
import os
import pickle
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import asdict, dataclass
from typing import Any, Protocol

from tqdm import tqdm

from earvox import audio
from earvox.engine import Work
from earvox.errors import BadRecord, UserError, stopped_by
from earvox.pipelines.cluster import DECODER_CPUS, WORKER_ENVIRONMENT, Cluster, Placement
from earvox.records import AudioSource, Rejection, Utterance
from earvox.runs.inventory import Inventory
from earvox.runs.shard import Shard

Row = dict[str, bytes]
Recordings = list[tuple[Utterance, Any]]  # each with what Plan.read gives
Reader = Callable[[AudioSource, float], Sized]
Process = Callable[[Any, Recordings], Shard]  # It takes what Plan.load gives.
# Decoded audio that may wait for each replica. Ray's default would let it fill a third of memory.
QUEUED_BYTES = {"cpu": 2**28, "cuda": 2**31}


class Worker(Protocol):
    """An engine, or an audio encoder."""

    def work(self) -> Work: ...


@dataclass(frozen=True)
class Plan:
    """Everything that a worker needs."""

    load: Callable[[], Worker]
    placement: Placement
    min_seconds: float
    max_seconds: float
    process: Process
    read: Reader = audio.load


@dataclass(frozen=True)
class Outcome:
    ids: list[str]
    shard: Shard
    work: Work
    engine_seconds: float

    def marked(self, inventory: Inventory) -> Shard:
        """Its shard, with the inputs that it covers."""
        self.shard.ledger.inputs = {name: inventory.fingerprints[name] for name in self.ids}
        return self.shard


def read_batch(
    utterances: Iterable[Utterance], read: Reader, shortest: float, longest: float
) -> tuple[Recordings, list[Rejection]]:
    recordings, rejections = [], []
    for utterance in utterances:
        try:
            samples = read(utterance.audio, longest)
            if (seconds := len(samples) / audio.RATE) < shortest:
                raise BadRecord(f"too short: {seconds:.3f} s, and the minimum is {shortest:g} s")
            recordings.append((utterance, samples))
        except BadRecord as reason:
            rejections.append(Rejection(utterance.id, str(reason)))
    return recordings, rejections


def _decode(row: Row, *how: Any) -> Row:
    try:
        batch: object = read_batch(pickle.loads(row["batch"]), *how)
    except OSError as error:  # Raised, it would reach the user as Ray's traceback.
        batch = stopped_by(error)
    except UserError as error:
        batch = error
    return {"batch": pickle.dumps(batch, protocol=5)}


class _Replica:
    def __init__(self, plan: Plan) -> None:
        os.environ.update(WORKER_ENVIRONMENT | os.environ)
        import torch

        torch.set_num_threads(plan.placement.threads)
        self._process = plan.process
        self._engine: Worker | UserError
        try:
            self._engine = plan.load()
        except UserError as error:  # Raised here, it would only make Ray start the actor again.
            self._engine = error
        gc.freeze()  # Otherwise each full collection walks all of the libraries' objects.

    def __call__(self, row: Row) -> Row:
        if isinstance(self._engine, UserError):
            return {"batch": pickle.dumps(self._engine)}
        if isinstance(batch := pickle.loads(row["batch"]), UserError):
            return row
        recordings, rejections = batch
        started, before = time.perf_counter(), self._engine.work()
        shard = self._process(self._engine, recordings)
        shard.ledger.notes.setdefault("rejected", []).extend(map(asdict, rejections))
        ids = [utterance.id for utterance, _ in recordings] + [r.id for r in rejections]
        outcome = Outcome(ids, shard, self._engine.work() - before, time.perf_counter() - started)
        return {"batch": pickle.dumps(outcome)}


def outcomes(
    cluster: Cluster, plan: Plan, inventory: Inventory, done: set[str], batch_size: int
) -> Iterator[Outcome]:
    """Process the utterances that are not done, yielding each batch as it finishes."""
    placement, marks = plan.placement, inventory.fingerprints
    size = min(batch_size, -(-(len(marks) - len(done)) // placement.replicas))
    batches = [{"batch": pickle.dumps(batch)} for batch in inventory.batches(size, done)]
    replicas, on_cpu = min(placement.replicas, len(batches)), placement.device == "cpu"
    data = ray_data(cluster.ray, queued_bytes=replicas * QUEUED_BYTES[placement.device])
    results = (
        data.from_items(batches, override_num_blocks=len(batches))
        .map(
            _decode,
            fn_args=(plan.read, plan.min_seconds, plan.max_seconds),
            num_cpus=DECODER_CPUS if on_cpu else 1,
            compute=data.TaskPoolStrategy(size=replicas if on_cpu else None),
        )
        .map(
            _Replica,
            fn_constructor_args=(plan,),
            compute=data.ActorPoolStrategy(
                min_size=min(replicas, placement.ready),
                max_size=replicas,
                max_tasks_in_flight_per_actor=2,
            ),
            **placement.resources,
        )
    )
    with progress(len(marks), len(done), "utterances") as bar:
        for outcome in unpacked(results):
            if isinstance(outcome, UserError):
                raise outcome
            yield outcome
            bar.update(len(outcome.ids))


def unpacked(dataset: Any) -> Iterator[Any]:
    for rows in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        yield from map(pickle.loads, rows["batch"].to_pylist())


def ray_data(started: Any, queued_bytes: int) -> Any:
    """The module, set to keep quiet and to hold at most this much between stages."""
    assert started.is_initialized()
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
        object_store_memory=queued_bytes
    )
    for handler in logging.getLogger("ray.data").handlers:
        if handler.name == "console":
            handler.setLevel(logging.ERROR)
    return ray.data


def progress(total: int, done: int, unit: str) -> Any:
    pause = 0.1 if sys.stderr.isatty() else 10  # A log file keeps every update.
    return tqdm(total=total, initial=done, unit=f" {unit}", mininterval=pause)
