"""The `earvox` command with no model's arithmetic in it, to time everything else.

Audio, prompts, text, Ray and files are all real. Training reads one epoch and learns nothing.
"""

import math
import os
import random
import sys
import time
from collections.abc import Sequence
from typing import Any
from unittest import mock

import numpy as np

from earvox import cli
from earvox.blocks import Block
from earvox.engine import Draft, DraftRequest, Score, ScoreRequest, Work
from earvox.engines.loading import load_family
from earvox.miniature.language import sentence
from earvox.models.checkpoint import Checkpoint
from earvox.pipelines.cluster import PRIVATE, QUIET, Cluster
from earvox.pipelines.training import feeding
from earvox.prompts import Prompt

CLAUSE_SECONDS, TOKENS_A_SECOND = 3.5, 2
STATE_BYTES = 64


class StandIn:
    """As an engine, it writes German of the audio's length, and agrees as far as it has heard."""

    waiter = None

    def __init__(self, model: Checkpoint, *_: Any) -> None:
        self.engine, self.prompter = self, load_family(model).prompter

    def work(self) -> Work:
        return Work()

    def draft(self, requests: Sequence[DraftRequest]) -> list[Draft]:
        drafts = []
        for request in requests:
            blocks = _blocks(request.prompt)
            rng = random.Random("".join(block.key for block in blocks))
            clauses = math.ceil(sum(block.seconds for block in blocks) / CLAUSE_SECONDS)
            text = sentence(rng, min(clauses, 4)).text("de")
            drafts.append(Draft(self.prompter.answer(text, first=True), True))
        return drafts

    def score(self, requests: Sequence[ScoreRequest]) -> list[list[Score]]:
        scores = []
        for prompt, tokens in requests:
            agreed = int(TOKENS_A_SECOND * sum(block.seconds for block in _blocks(prompt)))
            differing = Score(self.prompter.vocabulary.closing, 1)
            scores.append([Score(token, 0) for token in tokens[: min(agreed, len(tokens) - 1)]])
            scores[-1] += [differing] * (len(tokens) - len(scores[-1]))
        return scores

    def __call__(self, blocks: Sequence[Block]) -> list[np.ndarray]:
        """As an audio encoder."""
        shapes = {block.key: (self.prompter.width(block), STATE_BYTES) for block in blocks}
        return [np.zeros(shapes[block.key], np.uint8) for block in blocks]


def _blocks(prompt: Prompt) -> list[Block]:
    return [item for item in prompt if isinstance(item, Block)]


def read_epoch(_: Any, __: Any, feed: feeding.Feed, ___: Any, ____: Any, cluster: Cluster) -> None:
    def worker(feed: feeding.Feed) -> int:
        updates = range(len(feed.order.sizes) // feed.order.batch_size)
        return sum(sum(map(len, passes)) for passes in feeding.stream(feed, updates, 0, "cuda"))

    started = time.monotonic()
    count = cluster.ray.get(cluster.ray.remote(worker).remote(feed))
    print(f"The loader gave {count:,} chains in {time.monotonic() - started:.0f} s.")
    sys.exit()


if __name__ == "__main__":
    os.environ |= PRIVATE | QUIET
    if sys.argv[1] == "--as-gpu":  # Ray then lays the job out as it would for one.
        import ray

        ray.init("local", num_gpus=1, include_dashboard=False, logging_level="ERROR")
        del sys.argv[1]
    with (
        mock.patch("earvox.pipelines.job.Models", StandIn),
        mock.patch("earvox.pipelines.training.features.load_encoder", StandIn),
        mock.patch("earvox.pipelines.training.fitting.fit", read_epoch),
    ):
        cli.main()
