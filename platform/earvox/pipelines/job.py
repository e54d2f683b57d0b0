"""A resumable job that passes every utterance of some corpora through an engine."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import closing
from dataclasses import asdict
from functools import partial
from importlib.metadata import version
from typing import Any

from earvox.corpora import read_corpora
from earvox.engines import load_engine
from earvox.errors import UserError
from earvox.models.adapter import Adapter
from earvox.pipelines import choices, resume, stages
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.settings import CorpusJob
from earvox.runs.folder import RunFolder
from earvox.runs.inventory import take_inventory
from earvox.runs.writer import ShardWriter

log = logging.getLogger(__name__)
GPU_BATCH_FACTOR = 4
USUAL_STREAMS = 3  # for each utterance. With more, fewer utterances fit an engine's cache.


class Job:
    """Checks everything that it can as it is made, before any model loads."""

    def __init__(
        self,
        settings: CorpusJob,
        folder: RunFolder,
        cluster: Cluster,
        adapters: Sequence[Adapter] = (),
    ) -> None:
        self._started = time.monotonic()
        self._settings, self._folder, self._cluster, self._adapters = (
            settings,
            folder,
            cluster,
            adapters,
        )
        records = read_corpora(settings.corpora, split=settings.split, limit=settings.limit)
        self.inventory = take_inventory(records, settings.source)
        earlier = resume.earlier_record(folder, settings.command)
        self.checkpoint = model = choices.choose_model(settings, earlier, cluster, adapters)
        for adapter in adapters:
            adapter.check_base(model)
        choices.check_languages(model, self.inventory.languages or {settings.source}, settings.to)
        self._longest = choices.choose_max_seconds(
            settings, settings.seconds_limit(model.abilities)
        )
        self._engine = choices.choose_engine(settings, earlier, cluster)
        chosen = {"model": model.name, "engine": self._engine, "max_seconds": self._longest}
        self._record: dict[str, Any] = {
            "command": settings.command,
            "earvox_version": version("earvox"),
            "settings": settings.model_dump() | chosen,
            "model_revision": model.revision,
            "adapter_revisions": {adapter.uri: adapter.revision for adapter in adapters},
            "complete": False,
            "counts": {},
            "timings": Counter(earlier["timings"] if earlier else {}),
        }
        if earlier:
            resume.check_same(folder, earlier, self._record)

    def run(
        self, process: stages.Process, streams: int, summarize: Callable[[], dict[str, Any]]
    ) -> dict[str, Any]:
        """Process what is not done yet, and return what run.json then holds.

        Each utterance is translated `streams` times. `summarize` adds the job's own results.
        """
        inventory, folder = self.inventory, self._folder
        self._save()
        done = self._take_up()
        try:
            if len(done) < len(inventory.fingerprints):
                self._process(process, streams, done)
        finally:
            rejected = folder.write_notes("rejected", map(asdict, inventory.rejections))
            self._save()
        if not (rows := sum(table.num_rows for table in folder.tables())):
            first = f"{rejected[0]['id']}: {rejected[0]['reason']}" if rejected else "no input"
            raise UserError(f"nothing was usable ({first}); see {folder.path('rejected.jsonl')}")
        inputs = len(inventory.fingerprints) + len(inventory.rejections)
        counts = {"inputs": inputs, "rows": rows, "rejected": len(rejected), "resumed": len(done)}
        self._record |= summarize() | {"counts": counts, "complete": True}
        self._save()
        return self._record

    def _take_up(self) -> set[str]:
        done, retired = self._folder.reconcile(self.inventory.fingerprints)
        if done:
            log.info("Resuming: %d of %d are done.", len(done), len(self.inventory.fingerprints))
        if retired:
            log.info("%d inputs have changed or gone; their rows are now in retired/.", retired)
        return done

    def _save(self) -> None:
        now = time.monotonic()
        self._record["timings"]["wall_seconds"] += now - self._started
        self._started = now
        self._folder.write_record(self._record)

    def _process(self, process: stages.Process, streams: int, done: set[str]) -> None:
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
        plan = stages.Plan(load, placement, settings.min_seconds, self._longest, process)
        usual = self.checkpoint.abilities.batch_size * (GPU_BATCH_FACTOR if placement.gpus else 1)
        size = settings.batch_size or batch_size(usual, streams)
        log.info("Loading %s on %s (%s).", self.checkpoint.name, self._engine, device)
        with closing(ShardWriter(self._folder)) as writer:
            for outcome in stages.outcomes(self._cluster, plan, self.inventory, done, size):
                writer.add(outcome.shard)
                self._record["timings"].update(
                    engine_seconds=outcome.engine_seconds,
                    audio_seconds_encoded=outcome.work.audio_seconds,
                    tokens_computed=outcome.work.tokens,
                )


def batch_size(usual: int, streams: int) -> int:
    """Utterances in a batch, when each is translated `streams` times."""
    return max(1, min(usual, usual * USUAL_STREAMS // streams))
