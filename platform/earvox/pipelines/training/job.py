"""The steps of training an adapter, each skipped when it is finished."""

import logging
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from earvox import storage, uris
from earvox.audio import RATE
from earvox.engines.loading import load_family
from earvox.models.adapter import CARD, TRAINED_ON
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.training import choosing, fitting, states
from earvox.pipelines.training.attempt import Attempt
from earvox.pipelines.training.courses import AdapterCourse, candidate_uri
from earvox.pipelines.training.features import Features
from earvox.pipelines.training.settings import TrainSettings
from earvox.pipelines.training.source import Source
from earvox.runs.folder import RunFolder
from earvox.training.order import Order
from earvox.training.rows import RowMaker

log = logging.getLogger(__name__)


def run(settings: TrainSettings, cluster: Cluster) -> dict[str, Any]:
    """Run or resume the job, and return what it wrote to run.json."""
    settings.check_installed()
    source = Source(settings.chains, settings.to, settings.margin)
    with (folder := RunFolder(settings.out)).locked():
        return _Training(settings, source, folder, cluster).run()


class _Training:
    def __init__(
        self, settings: TrainSettings, source: Source, folder: RunFolder, cluster: Cluster
    ) -> None:
        self._settings, self._source, self._cluster = settings, source, cluster
        self._plan = settings.plan(source.model, source.made_with["block_seconds"], *source.count())
        chosen = {"protocol": self._plan.protocol, "to": source.languages, "margin": source.margin}
        about = {
            "command": settings.command,
            "settings": settings.model_dump() | chosen,
            "model": source.model.name,
            "model_revision": source.model.revision,
        }
        self._attempt = attempt = Attempt(folder, source, self._plan, about, "adapter")
        self._candidates = [candidate_uri(attempt.home, n) for n in self._plan.candidate_updates]

    def run(self) -> dict[str, Any]:
        attempt, source = self._attempt, self._source
        record, folder = attempt.record, attempt.folder
        if record.get("complete") and storage.is_file(folder.path("adapter", CARD)):
            return record
        if not (source.selected and source.trainable(1).fingerprints):
            attempt.refuse(list(map(asdict, source.inventory.rejections)))
        attempt.save(complete=False)
        trained = all(storage.is_file(uris.join(c, TRAINED_ON)) for c in self._candidates)
        if not (trained and record["counts"]):
            self._train()
        with attempt.timed("selection"):
            log.info("Selecting among %d candidates.", len(self._candidates))
            selection = choosing.choose(
                self._settings, source, self._candidates, attempt.home, self._cluster
            )
            choosing.publish(selection, source, record, folder.uri)
        outcome = {"reason": selection.reason, "candidates": choosing.table(selection)}
        return attempt.save(selection=outcome, complete=True)

    def _train(self) -> None:
        settings, source, plan, attempt = self._settings, self._source, self._plan, self._attempt
        self._cluster.check_shared([attempt.folder.uri, source.model.name])
        placement = fitting.place(settings, plan, self._cluster)
        home = settings.features or attempt.folder.path("features")
        features = Features(home, source.model, plan.block_seconds, placement.device)
        with attempt.timed("encoding"):
            # A short training needs no more of a large corpus than it can draw.
            wanted = source.trainable(plan.updates * plan.batch_size)
            gpus = settings.workers if placement.gpus else None
            index = features.encode(self._cluster, wanted, source.made_with["max_seconds"], gpus)
            table = self._examples(features, index)
        with attempt.timed("training"):
            micro_batch = settings.micro_batch or settings.habits(source.model).micro_batch
            sizes = table["samples"].to_numpy()
            order = Order(sizes, plan.batch_size, micro_batch, placement.replicas, plan.seed)
            course = AdapterCourse(plan, source.model, float(sizes.max()) / RATE)
            feed = states.StatesFeed(table, features.folder.uri, order)
            fitting.fit(settings, course, feed, attempt.home, placement, self._cluster)
        for candidate in self._candidates:
            attempt.check_written(candidate, CARD)
        choosing.mark_trained_on(self._candidates, table["identity"].to_pylist())
        if not settings.features:
            storage.delete_folder(features.folder.uri)

    def _examples(self, features: Features, index: pa.Table) -> pa.Table:
        source, plan = self._source, self._plan
        pa.default_memory_pool().release_unused()
        table, left_out = states.example_table(
            source.training_chains(),
            index,
            RowMaker(load_family(source.model).prompter, plan.protocol),
            plan.block_seconds,
            source.withheld_identities(),
        )
        rejected = [
            *map(asdict, source.inventory.rejections + left_out),
            *features.folder.notes("rejected"),
        ]
        self._attempt.take(table, len(source.selected), rejected)
        return table
