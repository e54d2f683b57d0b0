"""The Ray Data pipeline: tasks decode audio, and a pool of actors holds the engines.

Each Ray row is one pickled batch, so a batch reaches an engine whole and comes back whole.
"""

import gc
import logging
import os
import pickle
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from earvox import audio
from earvox.engine import Engine, Work
from earvox.errors import BadRecord, UserError
from earvox.pipelines.cluster import DECODER_CPUS, Cluster, Placement
from earvox.records import Rejection, Utterance
from earvox.runs.shard import Shard

Row = dict[str, bytes]
Recordings = list[tuple[Utterance, np.ndarray]]
Process = Callable[[Engine, Recordings], Shard]
# Decoded audio that may wait for each replica. Ray's default would let it fill a third of memory.
QUEUED_BYTES = {"cpu": 2**28, "cuda": 2**31}


@dataclass(frozen=True)
class Plan:
    """Everything that a worker needs."""

    load: Callable[[], Engine]
    placement: Placement
    min_seconds: float
    max_seconds: float
    process: Process


@dataclass(frozen=True)
class Outcome:
    ids: list[str]
    shard: Shard
    work: Work
    engine_seconds: float


def _decode(row: Row, shortest: float, longest: float) -> Row:
    recordings, rejections = [], []
    for utterance in pickle.loads(row["batch"]):
        try:
            samples = audio.load(utterance.audio, longest)
            if (seconds := len(samples) / audio.RATE) < shortest:
                raise BadRecord(f"too short: {seconds:.3f} s, and the minimum is {shortest:g} s")
            recordings.append((utterance, samples))
        except BadRecord as reason:
            rejections.append(Rejection(utterance.id, str(reason)))
    return {"batch": pickle.dumps((recordings, rejections), protocol=5)}


class _Replica:
    def __init__(self, plan: Plan) -> None:
        # Decoding shares these cores. Threads that spin long while they wait for a partner that
        # has lost its core make the model tens of times slower. OpenMP reads this as torch loads.
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
        import torch

        torch.set_num_threads(plan.placement.threads)
        self._process = plan.process
        self._engine: Engine | UserError
        try:
            self._engine = plan.load()
        except UserError as error:  # Raised here, it would only make Ray start the actor again.
            self._engine = error
        gc.freeze()  # Otherwise each full collection walks all of the libraries' objects.

    def __call__(self, row: Row) -> Row:
        if isinstance(self._engine, UserError):
            return {"batch": pickle.dumps(self._engine)}
        recordings, rejections = pickle.loads(row["batch"])
        started, before = time.perf_counter(), self._engine.work()
        shard = self._process(self._engine, recordings)
        shard.ledger.notes.setdefault("rejected", []).extend(map(asdict, rejections))
        ids = [utterance.id for utterance, _ in recordings] + [r.id for r in rejections]
        outcome = Outcome(ids, shard, self._engine.work() - before, time.perf_counter() - started)
        return {"batch": pickle.dumps(outcome)}


def outcomes(cluster: Cluster, plan: Plan, batches: Sequence[bytes]) -> Iterator[Outcome]:
    """Process pickled lists of utterances, yielding each as it finishes."""
    data, placement = _ray_data(cluster), plan.placement
    replicas = min(placement.replicas, len(batches))
    data.DataContext.get_current().execution_options.resource_limits = (
        data.ExecutionResources.for_limits(
            object_store_memory=replicas * QUEUED_BYTES[placement.device]
        )
    )
    on_cpu = placement.device == "cpu"
    results = (
        data.from_items([{"batch": batch} for batch in batches], override_num_blocks=len(batches))
        .map(
            _decode,
            fn_args=(plan.min_seconds, plan.max_seconds),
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
    for row in results.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        for packed in row["batch"].to_pylist():
            if isinstance(outcome := pickle.loads(packed), UserError):
                raise outcome
            yield outcome


def _ray_data(cluster: Cluster) -> Any:
    assert cluster.ray.is_initialized()
    import ray.data

    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    for handler in logging.getLogger("ray.data").handlers:
        if handler.name == "console":
            handler.setLevel(logging.ERROR)
    return ray.data
