"""The steps of training a wait policy, alone or with a Bestow. Each is skipped when finished."""

import logging
from dataclasses import asdict
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from earvox import storage, uris
from earvox.decoding.noise import noise_files
from earvox.metrics.scores import write_csv
from earvox.models import wait_policy
from earvox.models.adapter import TRAINED_ON
from earvox.models.checkpoint import TRAINED
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.training import choosing, fitting, policy_course
from earvox.pipelines.training.attempt import Attempt
from earvox.pipelines.training.courses import BestowCourse, candidate_uri
from earvox.pipelines.training.policy_course import MAX_SECONDS
from earvox.pipelines.training.settings import PolicySettings
from earvox.pipelines.training.source import Source
from earvox.pipelines.training.takes import TakesFeed
from earvox.policies import Learned, Offline
from earvox.records import Rejection
from earvox.runs.folder import RunFolder
from earvox.runs.identities import identities
from earvox.training import selection
from earvox.training.order import Order
from earvox.training.plan import POLICY_HABITS

log = logging.getLogger(__name__)
POOLED_BATCHES = 16


def run(settings: PolicySettings, cluster: Cluster) -> dict[str, Any]:
    """Run or resume the job, and return what it wrote to run.json."""
    settings.check_installed()
    source = Source(settings.chains, settings.to, settings.margin)
    with (folder := RunFolder(settings.out)).locked():
        return _Training(settings, source, folder, cluster).run()


class _Training:
    def __init__(
        self, settings: PolicySettings, source: Source, folder: RunFolder, cluster: Cluster
    ) -> None:
        self._settings, self._source, self._cluster = settings, source, cluster
        self._course = course = policy_course.course(settings, source)
        self._noise = noise_files(settings.noise) if settings.noise else []
        if isinstance(course, BestowCourse):
            self._result, config = TRAINED, course.config
            chosen, revision = {"llm": config.llm}, config.llm_revision
        else:
            self._result, model = wait_policy.FOLDER, course.model
            chosen, revision = {"model": model.name}, model.revision
        taken = settings.model_dump() | chosen | {"to": source.languages, "margin": source.margin}
        about = {"command": settings.command, "settings": taken, "model_revision": revision}
        self._attempt = Attempt(folder, source, course.plan, about, self._result)
        self._candidate = candidate_uri(self._attempt.home, course.plan.updates)
        self._policy = uris.join(self._candidate, wait_policy.FOLDER)

    def run(self) -> dict[str, Any]:
        attempt = self._attempt
        record, out = attempt.record, attempt.folder.path(self._result)
        if record.get("complete") and storage.files(out):
            return record | {"result": out}
        attempt.save(complete=False)
        if not (storage.is_file(uris.join(self._policy, TRAINED_ON)) and record["counts"]):
            with attempt.timed("training"):
                self._train()
        with attempt.timed("selection"):
            outcome = self._select()
            self._publish(outcome["threshold"], out)
        return attempt.save(selection=outcome, complete=True) | {"result": out}

    def _train(self) -> None:
        settings, source, plan = self._settings, self._source, self._course.plan
        table, trained_on, rejected = self._examples()
        self._attempt.take(table, len(source.selected), list(map(asdict, rejected)))
        self._cluster.check_shared([*source.inventory.places, *self._noise, *self._course.places])
        placement = fitting.place(settings, plan, self._cluster)
        micro = settings.micro_batch or POLICY_HABITS[plan.size, bool(settings.llm)].micro_batch
        sizes, workers = table["duration_seconds"].to_numpy(), placement.replicas
        # In a pool of more than an epoch, a recording's copies would meet in one batch.
        pooled = max(1, min(POOLED_BATCHES, len(sizes) // plan.batch_size))
        order = Order(sizes, plan.batch_size, micro, workers, plan.seed, pooled)
        feed = TakesFeed(table, order, source.made_with["block_seconds"], self._noise)
        home = self._attempt.home
        if unread := fitting.fit(settings, self._course, feed, home, placement, self._cluster):
            listed = self._attempt.folder.write_notes("rejected", map(asdict, rejected + unread))
            self._attempt.record["counts"]["rejected"] = len(listed)
        self._attempt.check_written(self._policy, wait_policy.CARD)
        choosing.mark_trained_on([self._policy], trained_on)

    def _examples(self) -> tuple[pa.Table, list[str], list[Rejection]]:
        source, plan = self._source, self._course.plan
        withheld = source.withheld_identities()
        wanted = source.trainable(plan.updates * plan.batch_size)
        own = identities(wanted.utterances())
        table = source.table(own)
        reasons = dict.fromkeys(
            table.filter(pc.field("duration_seconds") > MAX_SECONDS)["id"].to_pylist(),
            f"too long: over {MAX_SECONDS} s",
        )
        reasons |= {
            name: "the same recording is withheld under another id"
            for name, identity in own.items()
            if identity in withheld
        }
        kept = {name: identity for name, identity in own.items() if name not in reasons}
        rejected = [*source.inventory.rejections, *map(Rejection, reasons, reasons.values())]
        return source.table(kept), list(kept.values()), rejected

    def _select(self) -> dict[str, Any]:
        log.info("Choosing the threshold.")
        settings = self._settings
        rollouts = choosing.rolled_out(
            settings,
            self._source,
            uris.join(self._attempt.home, f"selection-{settings.engine}"),
            self._cluster,
            model=self._candidate if settings.llm else None,
            wait_policy=self._policy,
            policy=[Learned.name, Offline.name],
        )
        offline, points, chosen = selection.thresholds(rollouts, self._source.selected)
        rows = [point._asdict() | {"chosen": point is chosen} for point in points]
        write_csv(rows, self._attempt.folder.path("selection.csv"))
        return chosen._asdict() | {"offline_chrf": offline, "thresholds": rows}

    def _publish(self, threshold: float, out: str) -> None:
        trained = self._candidate if self._settings.llm else self._policy
        for uri in storage.files(trained):
            storage.write(out + uri.removeprefix(trained), storage.read(uri))
        card = wait_policy.read(self._policy).card.model_copy(update={"threshold": threshold})
        card.write(out + self._policy.removeprefix(trained))
