"""The driver's side of a Ray Data pipeline."""

import gc
import logging
import sys
import warnings
from collections.abc import Iterator
from functools import partial
from typing import Any

import pyarrow as pa
from tqdm import tqdm

from earvox import storage, uris
from earvox.pipelines import stages
from earvox.pipelines.cluster import SPARE_CPUS, Cluster, unshared
from earvox.pipelines.passes import Pass, Passes
from earvox.runs.inventory import Inventory

# Decoded audio that may wait for each replica. Ray's default would let it fill a third of memory.
QUEUED_BYTES = {"cpu": 2**28, "cuda": 2**31}
DECODERS = {"cpu": 1, "cuda": 4}  # for each replica
MOST_LOST = 4  # batches of each replica. After more, a pass is given up.
BLOCKWISE = {"batch_size": 1, "batch_format": "pyarrow"}


def outcomes(
    cluster: Cluster, plan: stages.Plan, inventory: Inventory, done: set[str], batch_size: int
) -> Iterator[stages.Outcome]:
    """Process the utterances that are not done, yielding each batch as it finishes."""
    left = inventory.without(done)
    size = min(batch_size, -(-len(left.fingerprints) // plan.placement.replicas))
    cluster.check_shared(left.places)
    run: Pass = partial(_one_pass, cluster, plan)
    if cluster.is_private and not plan.placement.gpus and len(left.fingerprints) <= plan.small:
        run = partial(_here, plan)
    with progress(len(inventory.fingerprints), len(done), "utterances") as bar:
        for outcome in Passes(run, left, len(done)).until_done(size):
            for name, uri in list(outcome.unsettled.items()):
                if uri and uris.is_local(uri) and storage.is_file(uri):
                    if not storage.is_readable(uri):
                        del outcome.unsettled[name]  # Its fingerprint changes when it is.
                    elif cluster.has_other_nodes():
                        raise unshared(uri)
            yield outcome
            bar.update(len(outcome.ids))


def _here(plan: stages.Plan, orders: list[pa.Table]) -> Iterator[stages.Answer]:
    """The same stages in this process."""
    replica = stages.Replica(plan)
    try:
        for order in orders:
            decoded = stages.decode(order, plan.read, plan.min_seconds, plan.max_seconds)
            yield (answer := stages.unpacked(replica(decoded))[0])
            if isinstance(answer, stages.Failure):
                return
    finally:
        gc.unfreeze()


def _one_pass(
    cluster: Cluster, plan: stages.Plan, orders: list[pa.Table]
) -> Iterator[stages.Answer]:
    gc.collect()  # A pass that was given up holds its actors in a cycle of references.
    placement, replicas = plan.placement, min(plan.placement.replicas, len(orders))
    data = ray_data(cluster.ray, queued_bytes=replicas * QUEUED_BYTES[placement.device])
    results = (
        data.from_blocks(orders)
        .map_batches(
            stages.decode,
            fn_args=(plan.read, plan.min_seconds, plan.max_seconds),
            num_cpus=0.5 if placement.gpus else SPARE_CPUS,
            max_retries=1,
            **BLOCKWISE,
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
                max_tasks_in_flight_per_actor=2,
            ),
            **placement.resources,
            **BLOCKWISE,
        )
    )
    results.context.max_errored_blocks = MOST_LOST * replicas
    results.context.max_consecutive_actor_init_deaths = replicas
    try:
        yield from values(results)
    except cluster.ray.exceptions.RayError as error:
        if isinstance(error, cluster.ray.exceptions.RuntimeEnvSetupError):
            raise


def values(dataset: Any) -> Iterator[Any]:
    """`iter_batches` has threads that outlive an early stop, and then abort the process."""
    import ray

    for bundle in dataset.iter_internal_ref_bundles():
        for block in ray.get(bundle.block_refs):
            yield from stages.unpacked(block)


def ray_data(started: Any, queued_bytes: int) -> Any:
    """The module, set to keep quiet and to hold at most this much between stages."""
    assert started.is_initialized()
    import ray.data

    warnings.filterwarnings("ignore", "`ray_remote_args` is deprecated")
    context = ray.data.DataContext.get_current()
    context.enable_progress_bars = context.print_on_execution_start = False
    context.execution_no_progress_timeout_s = -1  # A node, a download or a talk may take hours.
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
