"""A resumable job that passes every utterance of some corpora through an engine."""

import logging
import pickle
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, Generic, TypeVar

from tqdm import tqdm

from earvox.corpora import read_corpora
from earvox.engines import EngineName, check_installed, default_engine
from earvox.errors import UserError
from earvox.models import checkpoint
from earvox.pipelines import resume, stages
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.settings import DEFAULT_MAX_SECONDS, CorpusJob
from earvox.prompts import Pair
from earvox.runs.folder import RunFolder
from earvox.runs.inventory import take_inventory
from earvox.runs.writer import ShardWriter

log = logging.getLogger(__name__)
GPU_BATCH_FACTOR = 4
S = TypeVar("S", bound=CorpusJob)


class Job(Generic[S]):
    """Checks everything that it can as it is made, before any model loads."""

    def __init__(self, command: str, settings: S, folder: RunFolder, cluster: Cluster) -> None:
        self._started, self.folder, self._cluster = time.monotonic(), folder, cluster
        records = read_corpora(settings.corpora, split=settings.split, limit=settings.limit)
        self._inventory = take_inventory(records, settings.source)
        earlier = resume.earlier_record(folder)
        self.checkpoint = self._find_model(settings, earlier)
        self._check_languages(settings)
        self._engine = self._choose_engine(settings, earlier)
        self._max_seconds = self._longest(settings)
        chosen = {
            "model": self.checkpoint.name,
            "engine": self._engine,
            "max_seconds": self._max_seconds,
        }
        self.settings = settings.model_copy(update=chosen)
        self.record: dict[str, Any] = {
            "command": command,
            "earvox_version": version("earvox"),
            "settings": self.settings.results_depend_on(),
            "model_revision": self.checkpoint.revision,
            "complete": False,
            "counts": {},
            "timings": Counter(earlier["timings"] if earlier else {}),
        }
        if earlier:
            resume.check_same(folder, earlier, self.record)

    def _find_model(self, settings: S, earlier: dict[str, Any] | None) -> checkpoint.Checkpoint:
        if earlier and settings.model in (None, earlier["settings"]["model"]):
            return checkpoint.find(earlier["settings"]["model"], earlier["model_revision"])
        if settings.model:
            return checkpoint.find(settings.model)
        on_gpu = self._cluster.device(settings.device) == "cuda"
        name = checkpoint.default_model(
            on_gpu and self._cluster.gpu_bytes(settings.tensor_parallel)
        )
        log.info("No --model was given; taking %s.", name)
        return checkpoint.find(name)

    def _check_languages(self, settings: S) -> None:
        for target in settings.to:
            sources = sorted(self._inventory.languages or {settings.source})
            refusals = [self.checkpoint.abilities.refusal(Pair(s, target)) for s in sources]
            if all(refusals):
                raise UserError(f"--to {target} with {self.checkpoint.name}: {refusals[0]}")

    def _choose_engine(self, settings: S, earlier: dict[str, Any] | None) -> EngineName:
        if settings.engine != "auto":
            engine = settings.engine
        elif earlier:
            engine = earlier["settings"]["engine"]
        else:
            engine = default_engine(self._cluster.device(settings.device))
        check_installed(engine)
        if settings.tensor_parallel > 1 and engine != "vllm":
            raise UserError("--tensor-parallel needs --engine vllm")
        return engine

    def _longest(self, settings: S) -> float:
        limit = self.checkpoint.abilities.max_seconds
        longest = settings.max_seconds or min(limit, DEFAULT_MAX_SECONDS)
        if longest > limit:
            raise UserError(
                f"--max-seconds {longest:g}: the model hears at most {limit:g} s at once"
            )
        if settings.min_seconds > longest:
            raise UserError(f"--min-seconds is above --max-seconds ({longest:g}); lower it")
        return float(longest)

    def run(
        self, process: stages.Process, summarize: Callable[[], dict[str, Any]]
    ) -> dict[str, Any]:
        """Process what is not done yet. `summarize` adds the job's own results to run.json."""
        self.folder.write_record(self.record)
        done, retired = self.folder.reconcile(self._inventory.fingerprints)
        if done:
            log.info(
                "Resuming: %d of %d utterances are done.",
                len(done),
                len(self._inventory.fingerprints),
            )
        if retired:
            log.info("%d utterances have changed or gone; their rows are now in retired/.", retired)
        try:
            if len(done) < len(self._inventory.fingerprints):
                self._process(process, done)
        finally:
            rejected = self.folder.write_notes("rejected", map(asdict, self._inventory.rejections))
            self._save()
        rows = sum(table.num_rows for table in self.folder.tables())
        if not rows:
            first = f"{rejected[0]['id']}: {rejected[0]['reason']}" if rejected else "no input"
            raise UserError(
                f"nothing was usable ({first}); see {self.folder.path('rejected.jsonl')}"
            )
        inputs = len(self._inventory.fingerprints) + len(self._inventory.rejections)
        self.record["counts"] = {
            "inputs": inputs,
            "rows": rows,
            "rejected": len(rejected),
            "resumed": len(done),
        }
        self.record |= summarize() | {"complete": True}
        self._save()
        return self.record

    def _save(self) -> None:
        now = time.monotonic()
        self.record["timings"]["wall_seconds"] += now - self._started
        self._started = now
        self.folder.write_record(self.record)

    def _process(self, process: stages.Process, done: set[str]) -> None:
        settings, fingerprints = self.settings, self._inventory.fingerprints
        device = self._cluster.device(settings.device)
        placement = self._cluster.place(device, settings.replicas, settings.tensor_parallel)
        plan = stages.Plan(
            self.checkpoint,
            self._engine,
            placement,
            settings.tensor_parallel,
            settings.min_seconds,
            self._max_seconds,
            process,
        )
        usual = self.checkpoint.abilities.batch_size * (GPU_BATCH_FACTOR if device == "cuda" else 1)
        pending = len(fingerprints) - len(done)
        size = settings.batch_size or min(usual, -(-pending // placement.replicas))
        batches = [pickle.dumps(batch) for batch in self._inventory.batches(size, done)]
        log.info("Loading %s on %s (%s).", self.checkpoint.name, self._engine, device)
        writer, pause = ShardWriter(self.folder), 0.1 if sys.stderr.isatty() else 10
        try:
            with tqdm(
                total=len(fingerprints), initial=len(done), unit=" utterances", mininterval=pause
            ) as bar:
                for outcome in stages.outcomes(self._cluster, plan, batches):
                    outcome.shard.ledger.inputs = {name: fingerprints[name] for name in outcome.ids}
                    writer.add(outcome.shard)
                    self.record["timings"].update(
                        engine_seconds=outcome.engine_seconds,
                        audio_seconds_encoded=outcome.work.audio_seconds,
                        tokens_computed=outcome.work.tokens,
                    )
                    bar.update(len(outcome.ids))
        finally:
            writer.close()
