"""The files of one run. Its driver is their only writer."""

import json
import uuid
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from pathlib import Path
from typing import Any

import filelock
import pyarrow as pa

from earvox import lease, storage, uris
from earvox.errors import UserError
from earvox.runs.shard import Ledger, Shard, read_ledger, read_rows

FORMAT_VERSION = 1
TRACES = "traces"
# Rows whose input has changed or gone. They come back if it does: a disk may just be unmounted.
RETIRED = "retired"


class RunFolder:
    def __init__(self, uri: str) -> None:
        self.uri = uris.absolute(uri)

    def path(self, *names: str) -> str:
        return uris.join(self.uri, *names)

    @contextmanager
    def locked(self, option: str = "--out") -> Iterator[None]:
        """Keep a second run out. The lock ends with this process, however that ends."""
        with ExitStack() as stack:
            try:
                stack.enter_context(self._lock())
            except (filelock.Timeout, lease.Taken) as error:
                message = f"another run is writing to {self.uri}; wait for it or change {option}"
                raise UserError(message) from error
            except OSError as error:
                cause = error.strerror or error
                raise UserError(f"cannot write to {self.uri} ({cause}); check {option}") from error
            yield

    def _lock(self) -> AbstractContextManager[object]:
        if self.uri.startswith(uris.S3):
            return lease.held(self.uri)
        Path(self.uri).mkdir(parents=True, exist_ok=True)
        return filelock.FileLock(self.path(".lock"), timeout=0)

    def record(self) -> dict[str, Any] | None:
        """run.json, if a run has started here."""
        uri = self.path("run.json")
        if not storage.is_file(uri):
            return None
        try:
            record = json.loads(storage.read(uri))
            version = record["format_version"]
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{uri} is damaged or not earvox's; use another folder") from error
        if version > FORMAT_VERSION:
            raise UserError(f"{self.uri} was written by a newer earvox; upgrade to open it")
        return dict(record)

    def write_record(self, record: Mapping[str, Any]) -> None:
        text = json.dumps({"format_version": FORMAT_VERSION, **record}, indent=2)
        storage.write(self.path("run.json"), f"{text}\n".encode())

    def shards(self, part: str = TRACES) -> list[str]:
        return [uri for uri in storage.files(self.path(part)) if uri.endswith(".parquet")]

    def tables(self) -> Iterator[pa.Table]:
        return map(read_rows, self.shards())

    def ledgers(self) -> Iterator[Ledger]:
        return map(read_ledger, self.shards())

    def notes(self, kind: str) -> list[dict[str, Any]]:
        return [entry for ledger in self.ledgers() for entry in ledger.notes.get(kind, ())]

    def add(self, shard: Shard, part: str = TRACES) -> None:
        name = f"{len(self.shards(part)):05d}-{uuid.uuid4().hex[:8]}.parquet"
        shard.write(self.path(part, name))

    def reconcile(self, inputs: Mapping[str, str]) -> tuple[set[str], int]:
        """Make the rows match `inputs`, ids with their fingerprints.

        Returns the ids that are done, and how many were retired.
        """
        retired = self._move(TRACES, RETIRED, lambda name, mark: inputs.get(name) != mark)
        done = {name for ledger in self.ledgers() for name in ledger.inputs}

        def returned(name: str, mark: str) -> bool:
            if name in done or inputs.get(name) != mark:
                return False
            done.add(name)
            return True

        self._move(RETIRED, TRACES, returned)
        return done, retired

    def _move(self, source: str, target: str, chosen: Callable[[str, str], bool]) -> int:
        count = 0
        for uri in self.shards(source):
            ledger = read_ledger(uri)
            if moved := {name for name, mark in ledger.inputs.items() if chosen(name, mark)}:
                shard = Shard(read_rows(uri), ledger)
                self.add(shard.only(moved), target)  # First, so that a stop loses nothing.
                if rest := ledger.inputs.keys() - moved:
                    shard.only(rest).write(uri)
                else:
                    storage.delete(uri)
                count += len(moved)
        return count

    def write_notes(
        self, kind: str, extra: Iterable[Mapping[str, Any]] = ()
    ) -> list[dict[str, Any]]:
        """Gather all shards' notes of one kind into `kind`.jsonl."""
        entries = [*map(dict, extra), *self.notes(kind)]
        entries.sort(key=lambda entry: (entry["id"], entry.get("target_language") or ""))
        lines = "".join(json.dumps(entry, ensure_ascii=False) + "\n" for entry in entries)
        storage.write(self.path(f"{kind}.jsonl"), lines.encode(errors="backslashreplace"))
        return entries
