"""A training's run.json, and the folder of its checkpoint."""

import hashlib
import logging
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from importlib.metadata import version
from typing import Any, NoReturn

import pyarrow as pa

from earvox import storage, uris
from earvox.errors import UserError
from earvox.pipelines import resume
from earvox.pipelines.training.source import TOO_FEW, Source
from earvox.pipelines.training.worker import CHECKPOINT
from earvox.runs.folder import RunFolder
from earvox.training.plan import Schedule

log = logging.getLogger(__name__)


class Attempt:
    """Other chains give other weights, so each set of them has its own folder, `home`."""

    def __init__(
        self, folder: RunFolder, source: Source, plan: Schedule, about: dict[str, Any], result: str
    ) -> None:
        """`about` has the command, its settings and the model. `result` is the folder it makes."""
        self.folder, earlier = folder, resume.earlier_training(folder, about["command"], result)
        self.name = hashlib.sha256(ascii((source.digest(), plan)).encode()).hexdigest()[:8]
        self.home = folder.path("training", self.name)
        self.record: dict[str, Any] = about | {
            "earvox_version": version("earvox"),
            "plan": asdict(plan),
            "attempt": self.name,
            "counts": {},
            "timings": Counter(),
        }
        if earlier:
            resume.check_same(folder, earlier, self.record)
            if earlier["attempt"] == self.name:
                self.record |= earlier | {"timings": Counter(earlier["timings"])}
            else:
                log.info(
                    "The chains have changed, so training starts afresh and will replace %s/."
                    " The earlier weights stay in training/.",
                    result,
                )

    def save(self, **fields: Any) -> dict[str, Any]:
        self.record |= fields
        self.folder.write_record(self.record)
        return self.record

    @contextmanager
    def timed(self, stage: str) -> Iterator[None]:
        started = time.monotonic()
        try:
            yield
        finally:
            self.record["timings"][f"{stage}_seconds"] += time.monotonic() - started
            self.save()

    def take(self, table: pa.Table, selected: int, rejected: list[dict[str, Any]]) -> None:
        """Note the examples. A checkpoint's place in the data means nothing among other ones."""
        if not (table.num_rows and selected):
            self.refuse(rejected)
        mark = hashlib.sha256(ascii(table["id"].to_pylist()).encode()).hexdigest()[:16]
        checkpoint = uris.join(self.home, CHECKPOINT)
        if storage.is_file(checkpoint) and self.record.get("examples", mark) != mark:
            cause = f" ({rejected[0]['id']}: {rejected[0]['reason']})" if rejected else ""
            raise UserError(
                f"other recordings are usable than when this training began{cause};"
                f" restore them, or delete {checkpoint} to start again"
            )
        self.folder.write_notes("rejected", rejected)
        counts = {
            "trained_chains": table.num_rows,
            "trained_utterances": len(table["id"].unique()),
            "selection_chains": selected,
            "rejected": len(rejected),
        }
        self.save(examples=mark, counts=counts)

    def check_written(self, folder: str, file: str) -> None:
        if not storage.is_file(uris.join(folder, file)):
            checkpoint = uris.join(self.home, CHECKPOINT)
            raise UserError(f"{folder} is gone; restore it, or delete {checkpoint} to train again")

    def refuse(self, rejected: list[dict[str, Any]]) -> NoReturn:
        if not rejected:
            raise UserError(TOO_FEW)
        self.save(complete=False)
        first = self.folder.write_notes("rejected", rejected)[0]
        raise UserError(
            f"too few chains are usable ({first['id']}: {first['reason']});"
            f" see {self.folder.path('rejected.jsonl')}"
        )
