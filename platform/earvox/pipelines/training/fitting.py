"""Where a training runs, and its progress bar and logs."""

import gc
import logging
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, Any

from earvox import uris
from earvox.errors import UserError
from earvox.pipelines import dataflow
from earvox.pipelines.cluster import Cluster, Placement
from earvox.pipelines.training import loggers, ray_train
from earvox.pipelines.training.courses import Course
from earvox.pipelines.training.feeding import Feed
from earvox.pipelines.training.settings import Fitting
from earvox.pipelines.training.worker import Assignment, train
from earvox.records import Rejection
from earvox.training.plan import Schedule

if TYPE_CHECKING:
    from earvox.learner.learner import Progress

log = logging.getLogger(__name__)
CPU_WORKERS = 2
MOST_UNSAVED_UPDATES = 100
SMALL_EXAMPLES = 1000  # Ray Train takes longer to start than the miniature takes to learn so many.


def place(settings: Fitting, plan: Schedule, cluster: Cluster) -> Placement:
    device, asked = cluster.device(settings.device), settings.workers
    room = cluster.place(device, None if device == "cuda" else CPU_WORKERS, 1).ready
    most = min(room, plan.batch_size, room if device == "cuda" else CPU_WORKERS)
    placement = cluster.place(device, asked or most, 1)
    if placement.replicas > placement.ready and cluster.is_private:
        raise UserError(f"--workers {asked}: this machine has room for {placement.ready}")
    return placement


def fit(
    settings: Fitting, course: Course, feed: Feed, home: str, placement: Placement, cluster: Cluster
) -> list[Rejection]:
    """Train to the end of the course. Returns the examples that turned out to be unusable."""
    plan = course.plan
    every = settings.checkpoint_every or min(MOST_UNSAVED_UPDATES, -(-plan.updates // 10))
    job = Assignment(course, home, every, placement.threads, settings.zero_stage, settings.offload)
    if is_small := _is_small(settings, plan, placement, cluster):
        job = replace(job, threads=cluster.place("cpu", None, 1).threads, zero=0)
        log.info("Training in this process.")
    else:
        how = f"ZeRO stage {job.zero}" if job.zero else "without DeepSpeed"
        log.info("Training on %d %s workers, %s.", placement.replicas, placement.device, how)
    logs, name = uris.join(home, "logs"), uris.name(home)
    with (
        loggers.opened(settings.loggers, logs, name, asdict(plan)) as write,
        dataflow.progress(plan.updates, 0, "updates") as bar,
    ):
        cluster.check_shared([home])

        def hear(progress: "Progress") -> None:
            figures = asdict(progress)
            terms = {f"{term}_loss": value for term, value in figures.pop("terms").items()}
            write(figures.pop("update"), figures | terms)
            bar.set_postfix(loss=f"{progress.loss:.3f}", refresh=False)
            bar.update(progress.update - bar.n)

        if is_small:
            return _here(job, feed, hear)
        return ray_train.run(job, feed, placement, cluster, hear)


def _is_small(settings: Fitting, plan: Schedule, placement: Placement, cluster: Cluster) -> bool:
    asked = settings.workers or settings.zero or settings.offload
    is_local = cluster.is_private and not placement.gpus
    return is_local and not asked and plan.updates * plan.batch_size <= SMALL_EXAMPLES


def _here(assignment: Assignment, feed: Any, hear: ray_train.Hear) -> list[Rejection]:
    feed = replace(feed, order=replace(feed.order, workers=1))
    news = train(assignment, feed.order.passes, lambda ups: (feed.passes(at, 0) for at in ups))
    try:
        return ray_train.listen(news, hear)
    except (MemoryError, RuntimeError) as error:
        raise ray_train.stopped(error) from error
    finally:
        gc.unfreeze()
