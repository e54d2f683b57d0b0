"""What each worker of a training runs."""

import gc
import os
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

from earvox import uris
from earvox.errors import UserError
from earvox.pipelines.cluster import require_shared
from earvox.pipelines.training import feeding
from earvox.pipelines.training.courses import Course, candidate_uri
from earvox.records import Rejection

if TYPE_CHECKING:
    from earvox.learner.learner import Progress

CHECKPOINT = "checkpoint.safetensors"
Read = Callable[[range], Iterable[list[list[Any]]]]  # a worker's passes for each of these updates


@dataclass(frozen=True)
class Assignment:
    course: Course
    folder: str  # for the checkpoint and the candidates
    checkpoint_every: int
    threads: int
    zero: int
    offload: bool


def work(config: dict[str, Any]) -> None:
    """Under Ray Train. `news` is a queue to the driver, for Progress, Rejection and UserError."""
    import ray.train.torch

    job, feed, news = config["assignment"], ray.get(config["feed"]), config["news"]
    rank, device = (
        (context := ray.train.get_context()).get_world_rank(),
        ray.train.torch.get_device(),
    )
    feed = replace(feed, order=replace(feed.order, workers=context.get_world_size()))
    if device.index is not None:  # DeepSpeed goes by it, and Ray sorts GPU 10 before GPU 2.
        os.environ["LOCAL_RANK"] = str(device.index)
    read = partial(feeding.stream, feed, rank=rank, device=device.type)
    try:
        for item in train(job, feed.order.passes, read, rank, str(device)):
            news.put(item)
    except UserError as error:  # Raised, it would only make Ray start the workers again.
        news.put(error)


def train(
    job: Assignment, passes: int, read: Read, rank: int = 0, device: str = "cpu"
) -> Iterator["Progress | Rejection"]:
    import torch

    from earvox.learner import files, optimizers

    torch.set_num_threads(job.threads)
    plan, checkpoint, mistakes = job.course.plan, uris.join(job.folder, CHECKPOINT), []
    try:
        require_shared(job.folder)
        networks, state = job.course.load(device), files.read_checkpoint(checkpoint)
    except UserError as error:
        mistakes.append(error)
    # If one worker alone gave up, the others would wait for it.
    if optimizers.summed(torch.tensor(len(mistakes), device=device)):
        if mistakes:
            raise mistakes[0]
        return
    learner = networks.learner(
        partial(optimizers.Zero, passes=passes, stage=job.zero, offload=job.offload)
        if job.zero
        else partial(optimizers.Plain, passes=passes)
    )
    if state:
        learner.restore(state, passes)
        state.clear()
    if learner.done == plan.updates:
        return
    gc.freeze()  # Otherwise each full collection walks all of the libraries' objects.
    for examples in read(range(learner.done, plan.updates)):
        yield from (one for own in examples for one in own if isinstance(one, Rejection))
        usable = [[one for one in own if not isinstance(one, Rejection)] for own in examples]
        progress = learner.learn(usable)
        # The candidate comes first, because a run that resumes does not repeat this update.
        if learner.done in plan.candidate_updates and (weights := learner.weights()) and not rank:
            networks.write(candidate_uri(job.folder, learner.done), weights)
        due = learner.done % job.checkpoint_every == 0 or learner.done == plan.updates
        if due and (state := learner.state()) and not rank:
            files.write_checkpoint(checkpoint, state)
        if not rank:
            yield progress
