"""What each Ray Train worker runs."""

import gc
from dataclasses import dataclass
from functools import partial
from typing import Any

from earvox import storage
from earvox.decoding.session import HISTORY_TOKENS
from earvox.engines import load_for_training
from earvox.errors import UserError
from earvox.models.adapter import Card
from earvox.models.checkpoint import Checkpoint
from earvox.pipelines.training import feeding
from earvox.training.plan import Plan

CHECKPOINT = "checkpoint.safetensors"


@dataclass(frozen=True)
class Assignment:
    model: Checkpoint
    plan: Plan
    folder: str  # for the checkpoint and the candidates
    longest_seconds: float  # of the recordings
    checkpoint_every: int
    threads: int
    zero: int
    offload: bool
    feed: Any  # Ray's reference to a Feed
    news: Any  # a Ray queue to the driver, for Progress or a UserError


def candidate_uri(folder: str, update: int) -> str:
    return storage.join(folder, "candidates", f"update-{update:08d}")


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
    from earvox.learner.learner import Learner

    torch.set_num_threads(job.threads)
    rank, passes = ray.train.get_context().get_world_rank(), ray.get(job.feed).order.passes
    plan, checkpoint = job.plan, storage.join(job.folder, CHECKPOINT)
    device, mistakes = ray.train.torch.get_device(), []
    try:
        family, model = load_for_training(job.model, str(device))
        state = files.read_checkpoint(checkpoint)
    except UserError as error:
        mistakes.append(error)
    # If one worker alone gave up, the others would wait for it.
    if optimizers.summed(torch.tensor(len(mistakes), device=device)):
        if mistakes:
            raise mistakes[0]
        return
    learner = Learner(
        family,
        model,
        plan,
        partial(optimizers.Zero, passes=passes, stage=job.zero, offload=job.offload)
        if job.zero
        else partial(optimizers.Plain, passes=passes),
    )
    if state:
        learner.restore(state, passes)
        state.clear()
    if learner.done == plan.updates:
        return
    card = Card(
        base_model=job.model.name,
        base_revision=job.model.revision,
        protocol=plan.protocol,
        block_seconds=plan.block_seconds,
        history_tokens=HISTORY_TOKENS,
        trained_seconds=job.longest_seconds,
    )
    gc.freeze()  # Otherwise each full collection walks all of the libraries' objects.
    for examples in feeding.stream(job.feed, range(learner.done, plan.updates), rank):
        progress = learner.learn(examples)
        # The candidate comes first, because a run that resumes does not repeat this update.
        if learner.done in plan.candidate_updates and (weights := learner.weights()) and not rank:
            files.write_adapter(
                candidate_uri(job.folder, learner.done), weights, family, plan, card
            )
        due = learner.done % job.checkpoint_every == 0 or learner.done == plan.updates
        if due and (state := learner.state()) and not rank:
            files.write_checkpoint(checkpoint, state)
        if not rank:
            job.news.put(progress)
