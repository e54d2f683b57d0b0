"""A resumable job that passes every utterance of some corpora through an engine."""

import logging
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

from earvox import audio
from earvox.engine import Work
from earvox.engines import Device, EngineName
from earvox.engines.loading import load_engine, load_waiter
from earvox.models import defaults
from earvox.models.adapter import Adapter
from earvox.models.checkpoint import Checkpoint
from earvox.models.wait_policy import WaitPolicy
from earvox.pipelines import choices, dataflow, stages
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.resumable import Record, Resumable, Summarize
from earvox.pipelines.settings import CorpusJob
from earvox.runs.folder import RunFolder
from earvox.training.plan import PAPER

log = logging.getLogger(__name__)
# A GPU takes a CPU's batch for each this much beside the 7B's weights: its streams' share of the
# cache. A batch that overflows the cache finds nothing in it, and computes each prompt again.
BATCH_BYTES, RESERVED_BYTES, MOST_BATCHES = 16e9, 25e9, 4
SMALL_BATCHES = 4  # Ray takes longer to start than so few take one replica.
USUAL_STREAMS = 3  # for each utterance. With more, fewer utterances fit an engine's cache.


class Models:
    """What a replica holds."""

    def __init__(
        self,
        model: Checkpoint,
        engine: EngineName,
        device: Device,
        tensor_parallel: int,
        adapters: Sequence[Adapter],
        wait_policy: WaitPolicy | None,
    ) -> None:
        self.engine = load_engine(model, engine, device, tensor_parallel, adapters)
        self.waiter = load_waiter(wait_policy, model, device, self.engine) if wait_policy else None

    def work(self) -> Work:
        return self.engine.work()


class Job(Resumable):
    """Checks everything that it can before any model loads."""

    def __init__(
        self,
        settings: CorpusJob,
        folder: RunFolder,
        cluster: Cluster,
        adapters: Sequence[Adapter] = (),
        wait_policy: WaitPolicy | None = None,
    ) -> None:
        super().__init__(settings, folder)
        self._cluster, self._adapters, self._wait_policy = cluster, adapters, wait_policy
        model = choices.choose_model(settings, self.earlier, cluster, adapters, wait_policy)
        # Files that the workers open, beside the audio.
        self.needs = defaults.check_trained(model, [*adapters, wait_policy])
        choices.check_languages(model, self.inventory.languages or {settings.source}, settings.to)
        self._longest = settings.longest_seconds(model.abilities.max_seconds)
        self.checkpoint = model
        self.engine = choices.choose_engine(settings, self.earlier, cluster, model)

    def settle(self, **chosen: Any) -> None:
        """Take the last settings, which depend on the model."""
        model, waiting = self.checkpoint, self._wait_policy
        chosen |= {"model": model.name, "engine": self.engine, "max_seconds": self._longest}
        revisions = {adapter.uri: adapter.revision for adapter in self._adapters}
        self.describe(chosen, model.revision, revisions, waiting.revision if waiting else None)

    def run(
        self,
        process: stages.Process,
        streams: int,
        summarize: Summarize,
        read: stages.Reader = audio.load,
    ) -> Record:
        """Process what is left, with Models. Each utterance is translated `streams` times."""
        return self.finish(partial(self._outcomes, process, streams, read), summarize)

    def _outcomes(
        self, process: stages.Process, streams: int, read: stages.Reader, done: set[str]
    ) -> Iterator[stages.Outcome]:
        settings = self._settings
        self._cluster.check_shared(self.needs)
        device = self._cluster.device(settings.device)
        placement = self._cluster.place(device, settings.replicas, settings.tensor_parallel)
        parts = self.engine, device, settings.tensor_parallel, self._adapters, self._wait_policy
        load = partial(Models, self.checkpoint, *parts)
        limits = settings.min_seconds, self._longest
        needs_ray = settings.replicas or self.engine == "vllm"  # vLLM never gives its memory back.
        batches = SMALL_BATCHES if placement.replicas == 1 else 1
        small = 0 if needs_ray else batches * self.checkpoint.abilities.batch_size
        plan = stages.Plan(load, placement, *limits, process, read, small)
        size = settings.batch_size or batch_size(self._usual_size(placement.gpus), streams)
        log.info("Loading %s on %s (%s).", self.checkpoint.name, self.engine, device)
        return dataflow.outcomes(self._cluster, plan, self.inventory, done, size)

    def _usual_size(self, gpus: int) -> int:
        abilities = self.checkpoint.abilities
        batches = MOST_BATCHES if gpus else 1
        if gpus and abilities.habits == PAPER:
            room = (self._cluster.gpu_bytes(gpus) - RESERVED_BYTES) // BATCH_BYTES
            batches = max(1, min(MOST_BATCHES, int(room)))
        return abilities.batch_size * batches


def batch_size(usual: int, streams: int) -> int:
    """Utterances in a batch, when each is translated `streams` times."""
    return max(1, min(usual, usual * USUAL_STREAMS // streams))
