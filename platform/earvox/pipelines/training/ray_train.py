"""Running a training's workers under Ray Train."""

import logging
import os
import signal
import tempfile
import uuid
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from earvox.errors import UserError, stopped_by
from earvox.pipelines.cluster import KEEP_MEMORY, WORKER_ENVIRONMENT, Cluster, Placement
from earvox.pipelines.stages import Failure
from earvox.pipelines.training.feeding import Feed
from earvox.pipelines.training.worker import Assignment, work
from earvox.records import Rejection

if TYPE_CHECKING:
    from earvox.learner.learner import Progress

Hear = Callable[["Progress"], None]
MAX_FAILURES = 3
SETTINGS = {
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # A preempted worker is just a lost one here.
    # The default of 2 s is added to each of the steps that start and end a run.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    # After a node is lost, Ray Train first waits this long for as many workers as before.
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "10",
    "RAY_TRAIN_METRICS_ENABLED": "0",
}


def run(
    assignment: Assignment, feed: Feed, placement: Placement, cluster: Cluster, hear: Hear
) -> list[Rejection]:
    """`hear` gets each update as it is done. After a lost worker, the unsaved ones repeat."""
    from ray.exceptions import RayError
    from ray.train import TrainingFailedError
    from ray.util.queue import Queue
    from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On

    here = On(cluster.ray.get_runtime_context().get_node_id(), soft=False)
    news = Queue(actor_options={"num_cpus": 0, "scheduling_strategy": here})
    config = {"assignment": assignment, "feed": cluster.ray.put(feed), "news": news}
    # On a cluster it goes on with the nodes that there are, and takes in those that join.
    # But at stage 3 fewer may not hold the model.
    least = placement.replicas if cluster.is_private or assignment.zero == 3 else 1
    on_interrupt = signal.getsignal(signal.SIGINT)
    # The checkpoints are our own, so nothing needs what Ray Train stores.
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as listener:
        trainer = _trainer(config, placement, least, scratch)
        troubles = listener.submit(listen, iter(news.get, None), hear)
        try:
            trainer.fit()
        except SystemExit as error:  # Ray Train's answer to Ctrl-C, with status 0.
            raise KeyboardInterrupt from error
        except (TrainingFailedError, RayError) as error:
            raise stopped(error) from error
        finally:
            signal.signal(signal.SIGINT, on_interrupt)
            with suppress(RayError):
                news.put(None)
    for mistake in (item for item in troubles.result() if isinstance(item, UserError)):
        raise mistake
    return troubles.result()


def stopped(error: Exception) -> UserError:
    """When one worker fails the others do too, so the telling cause may be any of theirs."""
    failures = [*getattr(error, "worker_failures", {}).values()] or [error]
    for failure in (failure for failure in failures if isinstance(failure, OSError)):
        return stopped_by(failure)
    causes = [Failure.of(failure) for failure in failures]
    cause = next((cause for cause in causes if cause.is_memory), causes[0]).cause
    return UserError(
        f"training stopped ({cause});"
        " the same command resumes it, and a lower --micro-batch needs less memory"
    )


def listen(news: Iterable[Any], hear: Hear) -> list[Any]:
    troubles: dict[UserError | Rejection, None] = {}
    for item in news:
        if isinstance(item, UserError | Rejection):
            troubles[item] = None
        else:
            hear(item)
    return list(troubles)


def _trainer(config: dict[str, Any], placement: Placement, least: int, scratch: str) -> Any:
    for name, value in SETTINGS.items():
        os.environ.setdefault(name, value)
    from ray import train
    from ray.train.torch import TorchTrainer

    logging.getLogger("ray.train").setLevel(logging.ERROR)
    resources = {"CPU": placement.resources["num_cpus"]} | ({"GPU": 1} if placement.gpus else {})
    return TorchTrainer(
        work,
        train_loop_config=config,
        scaling_config=train.ScalingConfig(
            num_workers=least if least == placement.replicas else (least, placement.replicas),
            use_gpu=bool(placement.gpus),
            resources_per_worker=resources,
        ),
        run_config=train.RunConfig(
            name=uuid.uuid4().hex,
            storage_path=scratch,
            failure_config=train.FailureConfig(max_failures=MAX_FAILURES),
            worker_runtime_env={"env_vars": WORKER_ENVIRONMENT | KEEP_MEMORY},
        ),
    )
