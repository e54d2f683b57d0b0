"""The bookkeeping of a job over corpora: what is done, what is left, and run.json."""

import logging
import time
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from contextlib import closing
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from earvox.corpora import read_corpora
from earvox.errors import UserError
from earvox.pipelines import resume
from earvox.pipelines.settings import CorpusJob
from earvox.pipelines.stages import Outcome
from earvox.runs.folder import RunFolder
from earvox.runs.inventory import take_inventory
from earvox.runs.shard import count_rows
from earvox.runs.writer import ShardWriter

log = logging.getLogger(__name__)
Record = dict[str, Any]  # run.json
# The job's own results. It is given the earlier record if no row has changed, and else nothing.
Summarize = Callable[[Record], Record]
Outcomes = Callable[[set[str]], Iterable[Outcome]]  # of the utterances whose ids it is not given


class Resumable:
    def __init__(self, settings: CorpusJob, folder: RunFolder) -> None:
        self._started = time.monotonic()
        self._settings, self._folder = settings, folder
        records = read_corpora(settings.corpora, split=settings.split, limit=settings.limit)
        self.inventory = take_inventory(records, settings.source)
        self.earlier = resume.earlier_record(folder, settings.command)

    def describe(
        self,
        chosen: Mapping[str, Any],
        revision: str,
        adapter_revisions: Mapping[str, str],
        wait_policy_revision: str | None = None,
    ) -> None:
        """`chosen` has the settings that were left open. Refuses to differ from an earlier run."""
        self._record: dict[str, Any] = {
            "command": self._settings.command,
            "earvox_version": version("earvox"),
            "settings": {**self._settings.model_dump(), **chosen},
            "model_revision": revision,
            "adapter_revisions": adapter_revisions,
            "wait_policy_revision": wait_policy_revision,
            "complete": False,
            "counts": {},
            "timings": Counter(self.earlier["timings"] if self.earlier else {}),
        }
        if self.earlier:
            resume.check_same(self._folder, self.earlier, self._record)

    def finish(self, outcomes: Outcomes, summarize: Summarize) -> Record:
        """Returns what run.json then holds."""
        inventory, folder = self.inventory, self._folder
        self._save()
        before = folder.shards()
        done, retired = self._take_up()
        try:
            if len(done) < len(inventory.fingerprints):
                self._store(outcomes, done)
        finally:
            rejected = folder.write_notes("rejected", map(asdict, inventory.rejections))
            self._save()
        after = folder.shards()
        if not (rows := sum(map(count_rows, after))):
            first = f"{rejected[0]['id']}: {rejected[0]['reason']}" if rejected else "no input"
            raise UserError(f"nothing was usable ({first}); see {folder.path('rejected.jsonl')}")
        inputs = len(inventory.fingerprints) + len(inventory.rejections)
        counts = {"inputs": inputs, "rows": rows, "rejected": len(rejected), "resumed": len(done)}
        unchanged = self.earlier if not retired and after == before else None
        self._record |= summarize(unchanged or {}) | {"counts": counts, "complete": True}
        self._save()
        return self._record

    def _take_up(self) -> tuple[set[str], int]:
        done, retired = self._folder.reconcile(self.inventory.fingerprints)
        if done:
            log.info("Resuming: %d of %d are done.", len(done), len(self.inventory.fingerprints))
        if retired:
            log.info(
                "%d inputs have changed, gone or failed; any rows are now in retired/.", retired
            )
        return done, retired

    def _save(self) -> None:
        now = time.monotonic()
        self._record["timings"]["wall_seconds"] += now - self._started
        self._started = now
        self._folder.write_record(self._record)

    def _store(self, outcomes: Outcomes, done: set[str]) -> None:
        with closing(ShardWriter(self._folder)) as writer:
            for outcome in outcomes(done):
                writer.add(outcome.marked(self.inventory))
                self._record["timings"].update(
                    engine_seconds=outcome.engine_seconds,
                    audio_seconds_encoded=outcome.work.audio_seconds,
                    tokens_computed=outcome.work.tokens,
                )
