"""Running the workers under Ray Train, while the driver shows and logs their progress."""

import logging
import os
import signal
import uuid
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any

from earvox import storage
from earvox.errors import UserError
from earvox.pipelines.cluster import WORKER_ENVIRONMENT, Placement
from earvox.pipelines.training.worker import Assignment, work

if TYPE_CHECKING:
    from earvox.learner.learner import Progress

MAX_FAILURES = 3
SETTINGS = {
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",  # A preempted worker is just a lost one here.
    # The default of 2 s is added to each of the steps that start and end a run.
    "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S": "0.5",
    "RAY_TRAIN_METRICS_ENABLED": "0",
}


def fit(assignment: Assignment, placement: Placement, hear: Callable[["Progress"], None]) -> None:
    """`hear` gets each update as it is done. After a lost worker, the unsaved ones repeat."""
    from ray.train import TrainingFailedError

    scratch, on_interrupt = storage.join(assignment.folder, "ray"), signal.getsignal(signal.SIGINT)
    trainer = _trainer(assignment, placement, scratch)
    with ThreadPoolExecutor(1) as listener:
        mistakes = listener.submit(_listen, assignment.news, hear)
        try:
            trainer.fit()
        except SystemExit as error:  # Ray Train's answer to Ctrl-C, with status 0.
            raise KeyboardInterrupt from error
        except TrainingFailedError as error:
            cause = str(error).strip().splitlines()[-1]
            raise UserError(
                f"training stopped ({cause}); the same command resumes it, and a lower"
                " --micro-batch needs less memory"
            ) from error
        finally:
            signal.signal(signal.SIGINT, on_interrupt)
            assignment.news.put(None)
    storage.delete_folder(scratch)
    if mistakes.result():
        raise mistakes.result()[0]


def _listen(news: Any, hear: Callable[["Progress"], None]) -> list[UserError]:
    mistakes = []
    for item in iter(news.get, None):
        if isinstance(item, UserError):
            mistakes.append(item)
        else:
            hear(item)
    return mistakes


def _trainer(assignment: Assignment, placement: Placement, scratch: str) -> Any:
    for name, value in SETTINGS.items():
        os.environ.setdefault(name, value)
    from ray import train
    from ray.train.torch import TorchTrainer

    logging.getLogger("ray.train").setLevel(logging.ERROR)
    system, path = storage.locate(scratch)
    resources = {"CPU": placement.resources["num_cpus"]} | ({"GPU": 1} if placement.gpus else {})
    return TorchTrainer(
        work,
        train_loop_config={"assignment": assignment},
        scaling_config=train.ScalingConfig(
            num_workers=placement.replicas,
            use_gpu=bool(placement.gpus),
            resources_per_worker=resources,
        ),
        run_config=train.RunConfig(
            name=uuid.uuid4().hex,
            storage_path=path,
            storage_filesystem=system,
            failure_config=train.FailureConfig(max_failures=MAX_FAILURES),
            worker_runtime_env={"env_vars": WORKER_ENVIRONMENT},
        ),
    )
