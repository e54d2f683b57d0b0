"""The driver's side of a Ray Data pipeline: batches go out, and those that get lost go again."""

import logging
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from earvox import storage
from earvox.errors import UserError
from earvox.pipelines import stages
from earvox.pipelines.cluster import DECODER_CPUS, Cluster, unshared
from earvox.runs.inventory import Inventory

log = logging.getLogger(__name__)
# Decoded audio that may wait for each replica. Ray's default would let it fill a third of memory.
QUEUED_BYTES = {"cpu": 2**28, "cuda": 2**31}
DECODERS = {"cpu": 1, "cuda": 4}  # for each replica
MOST_LOST = 4  # batches of each replica. After more, a pass is given up.
SPLIT = 8  # What a pass has left goes out in at least so many batches, which singles out a bad one.
_BLOCKWISE = {"batch_size": 1, "batch_format": "pyarrow"}
FATAL = "a worker ran out of memory or crashed on it, even alone"


def outcomes(
    cluster: Cluster, plan: stages.Plan, inventory: Inventory, done: set[str], batch_size: int
) -> Iterator[stages.Outcome]:
    """Process the utterances that are not done, yielding each batch as it finishes."""
    left = inventory.without(done)
    cluster.check_shared(left.places)
    with progress(len(inventory.fingerprints), len(done), "utterances") as bar:
        for outcome in _until_done(cluster, plan, left, batch_size):
            for uri in filter(None, outcome.unsettled.values()):
                if cluster.has_other_nodes() and storage.is_local(uri) and storage.is_readable(uri):
                    raise unshared(uri)
            yield outcome
            bar.update(len(outcome.ids))


def _until_done(
    cluster: Cluster, plan: stages.Plan, left: Inventory, size: int
) -> Iterator[stages.Outcome]:
    """A batch is lost with its worker, whether that was killed or ran out of memory."""
    marks, most_lost = left.fingerprints, MOST_LOST * plan.placement.replicas
    size, again, refusal = min(size, -(-len(marks) // plan.placement.replicas)), False, None
    while True:
        finished, alone = 0, again and size == 1
        rows = [stages.order(batch, refusal) for batch in left.batches(size)]
        for outcome in _one_pass(cluster, plan, rows, most_lost, 1 if again else 2):
            for name in outcome.ids:
                del marks[name]
            finished += 1
            yield outcome
        if not marks:
            return
        if refusal or (alone and not finished and len(marks) > most_lost):
            raise UserError(
                "the workers keep dying, even on single utterances; give them more memory (their"
                " logs show with RAY_LOG_TO_DRIVER=1), and the same command resumes"
            )
        if alone and not finished:
            refusal = FATAL
            continue
        too_large = finished < min(most_lost, len(rows) - finished)
        size = max(1, min(size // 4 if too_large else size, len(marks) // SPLIT))
        again = True
        log.info("A worker was lost; %d utterances go again, %d at a time.", len(marks), size)


def _one_pass(
    cluster: Cluster, plan: stages.Plan, rows: list[pa.Table], most_lost: int, in_flight: int
) -> Iterator[stages.Outcome]:
    placement, replicas = plan.placement, min(plan.placement.replicas, len(rows))
    data = ray_data(cluster.ray, queued_bytes=replicas * QUEUED_BYTES[placement.device])
    results = (
        data.from_blocks(rows)
        .map_batches(
            stages.decode,
            fn_args=(plan.read, plan.min_seconds, plan.max_seconds),
            num_cpus=DECODER_CPUS,
            max_retries=1,
            **_BLOCKWISE,
            compute=data.TaskPoolStrategy(size=replicas * DECODERS[placement.device]),
        )
        .map_batches(
            stages.Replica,
            fn_constructor_args=(plan,),
            # Else its batches would wait for its restart, even for ever.
            max_restarts=0,
            compute=data.ActorPoolStrategy(
                min_size=min(replicas, placement.ready),
                max_size=replicas,
                max_tasks_in_flight_per_actor=in_flight,
            ),
            **placement.resources,
            **_BLOCKWISE,
        )
    )
    results.context.max_errored_blocks = most_lost
    results.context.max_consecutive_actor_init_deaths = replicas
    try:
        for outcome in values(results):
            if isinstance(outcome, Exception):
                raise outcome
            yield outcome
    except cluster.ray.exceptions.RayError as error:
        if isinstance(error, cluster.ray.exceptions.RuntimeEnvSetupError):
            raise


def values(dataset: Any) -> Iterator[Any]:
    for rows in dataset.iter_batches(batch_size=None, batch_format="pyarrow", prefetch_batches=0):
        yield from stages.unpacked(rows)


def ray_data(started: Any, queued_bytes: int) -> Any:
    """The module, set to keep quiet and to hold at most this much between stages."""
    assert started.is_initialized()
    import ray.data

    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_options.resource_limits = ray.data.ExecutionResources.for_limits(
        object_store_memory=queued_bytes
    )
    for handler in logging.getLogger("ray.data").handlers:
        if handler.name == "console":
            handler.setLevel(logging.CRITICAL)
    return ray.data


def progress(total: int, done: int, unit: str) -> Any:
    pause = 0.1 if sys.stderr.isatty() else 10  # A log file keeps every update.
    return tqdm(total=total, initial=done, unit=f" {unit}", mininterval=pause)
