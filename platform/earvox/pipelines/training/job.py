"""The steps of the training job, each skipped when it is finished."""

import hashlib
import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import pyarrow as pa
import pyarrow.compute as pc

from earvox import storage
from earvox.audio import RATE
from earvox.engines import check_installed, load_family
from earvox.errors import UserError
from earvox.models.adapter import CARD, TRAINED_ON, audio_identity
from earvox.pipelines import resume, stages
from earvox.pipelines.cluster import Cluster, Placement
from earvox.pipelines.training import choosing, feeding, fitting, loggers, worker
from earvox.pipelines.training.features import Features
from earvox.pipelines.training.settings import TrainSettings
from earvox.pipelines.training.source import Source
from earvox.runs.folder import RunFolder
from earvox.training.order import Order
from earvox.training.rows import RowMaker

if TYPE_CHECKING:
    from earvox.learner.learner import Progress

log = logging.getLogger(__name__)
CPU_WORKERS = 2
MOST_UNSAVED_UPDATES = 100


def run(settings: TrainSettings, cluster: Cluster) -> dict[str, Any]:
    """Run or resume the job, and return what it wrote to run.json."""
    settings.check_installed()
    if settings.engine != "auto":
        check_installed(settings.engine)
    source = Source(settings.chains, settings.to, settings.margin)
    with (folder := RunFolder(settings.out)).locked():
        return _Training(settings, source, folder, cluster).run()


class _Training:
    def __init__(
        self, settings: TrainSettings, source: Source, folder: RunFolder, cluster: Cluster
    ) -> None:
        self._settings, self._source, self._folder, self._cluster = (
            settings,
            source,
            folder,
            cluster,
        )
        earlier = resume.earlier_training(folder)
        chains, steps = source.count()
        if not chains:
            self._refuse([])
        self._plan = settings.plan(source.model, source.made_with["block_seconds"], chains, steps)
        # Other chains give another adapter, so each set of them has its own folder.
        attempt = hashlib.sha256(ascii((source.digest(), self._plan)).encode()).hexdigest()[:8]
        self._home = folder.path("training", attempt)
        self._candidates = [
            worker.candidate_uri(self._home, n) for n in self._plan.candidate_updates
        ]
        chosen = {"protocol": self._plan.protocol, "to": source.languages, "margin": source.margin}
        self._record: dict[str, Any] = {
            "command": settings.command,
            "earvox_version": version("earvox"),
            "settings": settings.model_dump() | chosen,
            "model": source.model.name,
            "model_revision": source.model.revision,
            "plan": asdict(self._plan),
            "attempt": attempt,
            "counts": {},
            "timings": Counter(),
        }
        if earlier:
            resume.check_same(folder, earlier, self._record)
            if earlier["attempt"] == attempt:
                self._record |= earlier | {"timings": Counter(earlier["timings"])}
            else:
                log.info(
                    "The chains have changed, so training starts afresh and will replace adapter/."
                    " The earlier candidates stay."
                )

    def run(self) -> dict[str, Any]:
        record, folder = self._record, self._folder
        if record.get("complete") and storage.is_file(folder.path("adapter", CARD)):
            return record
        if not (self._source.selected and self._source.trainable(1).fingerprints):
            self._refuse(list(map(asdict, self._source.inventory.rejections)))
        record["complete"] = False
        folder.write_record(record)
        trained = all(storage.is_file(storage.join(c, TRAINED_ON)) for c in self._candidates)
        if not (trained and record["counts"]):
            self._train()
        with self._timed("selection"):
            log.info("Selecting among %d candidates.", len(self._candidates))
            selection = choosing.choose(
                self._settings, self._source, self._candidates, self._home, self._cluster
            )
            choosing.publish(selection, self._source, record, folder.uri)
        outcome = {"reason": selection.reason, "candidates": choosing.table(selection)}
        record |= {"selection": outcome, "complete": True}
        folder.write_record(record)
        return record

    @contextmanager
    def _timed(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self._record["timings"][f"{stage}_seconds"] += time.monotonic() - started
            self._folder.write_record(self._record)

    def _train(self) -> None:
        settings, source, cluster = self._settings, self._source, self._cluster
        placement, own = self._place(), self._folder.path("features")
        features = Features(
            settings.features or own, source.model, self._plan.block_seconds, placement.device
        )
        with self._timed("encoding"):
            # A short training needs no more of a large corpus than it can draw.
            wanted = source.trainable(self._plan.updates * self._plan.batch_size)
            index = features.encode(cluster, wanted, source.made_with["max_seconds"])
            table = self._examples(features, index)
        with self._timed("training"):
            self._fit(table, features, placement)
        if absent := [c for c in self._candidates if not storage.is_file(storage.join(c, CARD))]:
            checkpoint = storage.join(self._home, worker.CHECKPOINT)
            raise UserError(
                f"{absent[0]} is gone; restore it, or delete {checkpoint} to train again"
            )
        choosing.mark_trained_on(self._candidates, table["identity"].to_pylist())
        if not settings.features:
            storage.delete_folder(features.folder.uri)

    def _place(self) -> Placement:
        cluster, asked = self._cluster, self._settings.workers
        device = cluster.device(self._settings.device)
        room = cluster.place(device, None if device == "cuda" else CPU_WORKERS, 1).ready
        most = min(room, self._plan.batch_size, room if device == "cuda" else CPU_WORKERS)
        placement = cluster.place(device, asked or most, 1)
        if placement.replicas > placement.ready and cluster.is_private:
            raise UserError(f"--workers {asked}: this machine has room for {placement.ready}")
        return placement

    def _examples(self, features: Features, index: pa.Table) -> pa.Table:
        source, plan = self._source, self._plan
        table, left_out = feeding.example_table(
            source.training_chains(),
            index,
            RowMaker(load_family(source.model).prompter, plan.protocol),
            plan.block_seconds,
            {audio_identity(utterance.audio) for utterance in source.withheld_utterances()},
        )
        rejected = [
            *map(asdict, source.inventory.rejections + left_out),
            *features.folder.notes("rejected"),
        ]
        if not table.num_rows:
            self._refuse(rejected)
        self._check_same_examples(table, rejected)
        self._folder.write_notes("rejected", rejected)
        self._record["counts"] = {
            "trained_chains": table.num_rows,
            "trained_utterances": len(pc.unique(table["id"])),
            "selection_chains": len(source.selected),
            "rejected": len(rejected),
        }
        return table

    def _check_same_examples(self, table: pa.Table, rejected: list[dict[str, Any]]) -> None:
        """A checkpoint's place in the data means nothing among other examples."""
        mark = hashlib.sha256(ascii(table["id"].to_pylist()).encode()).hexdigest()[:16]
        checkpoint = storage.join(self._home, worker.CHECKPOINT)
        if storage.is_file(checkpoint) and self._record.get("examples", mark) != mark:
            cause = f" ({rejected[0]['id']}: {rejected[0]['reason']})" if rejected else ""
            raise UserError(
                f"other recordings are usable than when this training began{cause};"
                f" restore them, or delete {checkpoint} to start again"
            )
        self._record["examples"] = mark

    def _refuse(self, rejected: list[dict[str, Any]]) -> None:
        if not rejected:
            raise UserError("there are too few chains to both train and select; add recordings")
        self._folder.write_record(self._record | {"complete": False})
        first = self._folder.write_notes("rejected", rejected)[0]
        raise UserError(
            f"too few chains are usable ({first['id']}: {first['reason']});"
            f" see {self._folder.path('rejected.jsonl')}"
        )

    def _fit(self, table: pa.Table, features: Features, placement: Placement) -> None:
        from ray.util.queue import Queue

        settings, plan, model = self._settings, self._plan, self._source.model
        micro_batch = settings.micro_batch or model.abilities.habits.micro_batch
        sizes = table["samples"].to_numpy()
        order = Order(sizes, plan.batch_size, micro_batch, placement.replicas, plan.seed)
        assignment = worker.Assignment(
            model,
            plan,
            self._home,
            float(sizes.max()) / RATE,
            settings.checkpoint_every or min(MOST_UNSAVED_UPDATES, -(-plan.updates // 10)),
            placement.threads,
            settings.zero_stage,
            settings.offload,
            self._cluster.ray.put(feeding.Feed(table, features.folder.uri, order)),
            Queue(actor_options={"num_cpus": 0}),
        )
        how = f"ZeRO stage {assignment.zero}" if assignment.zero else "without DeepSpeed"
        log.info("Training on %d %s workers, %s.", placement.replicas, placement.device, how)
        logs, name = storage.join(self._home, "logs"), self._record["attempt"]
        with (
            loggers.opened(settings.loggers, logs, name, asdict(plan)) as write,
            stages.progress(plan.updates, 0, "updates") as bar,
        ):

            def hear(progress: "Progress") -> None:
                figures = asdict(progress)
                write(figures.pop("update"), figures)
                bar.set_postfix(loss=f"{progress.loss:.3f}", refresh=False)
                bar.update(progress.update - bar.n)

            fitting.fit(assignment, placement, hear)
