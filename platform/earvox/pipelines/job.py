"""A resumable job that passes every utterance of some corpora through an engine."""

import logging
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any

from earvox import audio
from earvox.engines import load_engine
from earvox.models.adapter import Adapter
from earvox.pipelines import choices, stages
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.resumable import Resumable
from earvox.pipelines.settings import CorpusJob
from earvox.runs.folder import RunFolder

log = logging.getLogger(__name__)
GPU_BATCH_FACTOR = 4
USUAL_STREAMS = 3  # for each utterance. With more, fewer utterances fit an engine's cache.


class Job(Resumable):
    """Checks everything that it can as it is made, before any model loads."""

    def __init__(
        self,
        settings: CorpusJob,
        folder: RunFolder,
        cluster: Cluster,
        adapters: Sequence[Adapter] = (),
    ) -> None:
        super().__init__(settings, folder)
        self._cluster, self._adapters = cluster, adapters
        self.checkpoint = model = choices.choose_model(settings, self.earlier, cluster, adapters)
        for adapter in adapters:
            adapter.check_base(model)
        choices.check_languages(model, self.inventory.languages or {settings.source}, settings.to)
        self._longest = settings.longest_seconds(model.abilities.max_seconds)
        self._engine = choices.choose_engine(settings, self.earlier, cluster)
        chosen = {"model": model.name, "engine": self._engine, "max_seconds": self._longest}
        self.describe(chosen, model.revision, {a.uri: a.revision for a in adapters})

    def run(
        self,
        process: stages.Process,
        streams: int,
        summarize: Callable[[], dict[str, Any]],
        read: stages.Reader = audio.load,
    ) -> dict[str, Any]:
        """Process what is not done yet. Each utterance is translated `streams` times."""
        return self.finish(partial(self._outcomes, process, streams, read), summarize)

    def _outcomes(
        self, process: stages.Process, streams: int, read: stages.Reader, done: set[str]
    ) -> Iterator[stages.Outcome]:
        settings = self._settings
        device = self._cluster.device(settings.device)
        placement = self._cluster.place(device, settings.replicas, settings.tensor_parallel)
        load = partial(
            load_engine,
            self.checkpoint,
            self._engine,
            device,
            settings.tensor_parallel,
            self._adapters,
        )
        plan = stages.Plan(load, placement, settings.min_seconds, self._longest, process, read)
        usual = self.checkpoint.abilities.batch_size * (GPU_BATCH_FACTOR if placement.gpus else 1)
        size = settings.batch_size or batch_size(usual, streams)
        log.info("Loading %s on %s (%s).", self.checkpoint.name, self._engine, device)
        return stages.outcomes(self._cluster, plan, self.inventory, done, size)


def batch_size(usual: int, streams: int) -> int:
    """Utterances in a batch, when each is translated `streams` times."""
    return max(1, min(usual, usual * USUAL_STREAMS // streams))
