"""What each Ray Train worker runs."""

import gc
import os
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from earvox import storage
from earvox.errors import UserError
from earvox.pipelines.cluster import require_shared
from earvox.pipelines.training import feeding
from earvox.pipelines.training.courses import Course, candidate_uri
from earvox.records import Rejection

CHECKPOINT = "checkpoint.safetensors"


@dataclass(frozen=True)
class Assignment:
    course: Course
    folder: str  # for the checkpoint and the candidates
    checkpoint_every: int
    threads: int
    zero: int
    offload: bool
    feed: Any  # Ray's reference to a Feed
    news: Any  # a Ray queue to the driver, for Progress, a Rejection or a UserError


def work(config: dict[str, Assignment]) -> None:
    (assignment,) = config.values()
    try:
        _train(assignment)
    except UserError as error:  # Raised, it would only make Ray start the workers again.
        assignment.news.put(error)


def _train(job: Assignment) -> None:
    import ray.train.torch
    import torch

    from earvox.learner import files, optimizers

    torch.set_num_threads(job.threads)
    rank, feed = (context := ray.train.get_context()).get_world_rank(), ray.get(job.feed)
    feed = replace(feed, order=replace(feed.order, workers=context.get_world_size()))
    passes = feed.order.passes
    plan, checkpoint = job.course.plan, storage.join(job.folder, CHECKPOINT)
    device, mistakes = ray.train.torch.get_device(), []
    if device.index is not None:  # DeepSpeed goes by it, and Ray sorts GPU 10 before GPU 2.
        os.environ["LOCAL_RANK"] = str(device.index)
    try:
        require_shared(job.folder)
        networks, state = job.course.load(str(device)), files.read_checkpoint(checkpoint)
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
    for examples in feeding.stream(feed, range(learner.done, plan.updates), rank, device.type):
        progress = learner.learn([_usable(own, job.news) for own in examples])
        # The candidate comes first, because a run that resumes does not repeat this update.
        if learner.done in plan.candidate_updates and (weights := learner.weights()) and not rank:
            networks.write(candidate_uri(job.folder, learner.done), weights)
        due = learner.done % job.checkpoint_every == 0 or learner.done == plan.updates
        if due and (state := learner.state()) and not rank:
            files.write_checkpoint(checkpoint, state)
        if not rank:
            job.news.put(progress)


def _usable(examples: list[Any], news: Any) -> list[Any]:
    for example in examples:
        if isinstance(example, Rejection):
            news.put(example)
    return [example for example in examples if not isinstance(example, Rejection)]
