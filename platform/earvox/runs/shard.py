"""Finished work as one Parquet file.

The file's footer records which inputs it covers and what became of them. Rows and record are
therefore written in one step, and no stop can separate them.
"""

import json
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from earvox import storage
from earvox.errors import UserError
from earvox.records import Rejection

_FOOTER_KEY = b"earvox"


@dataclass
class Ledger:
    inputs: dict[str, str] = field(default_factory=dict)  # id to fingerprint
    # By the name of the JSON Lines file that lists them. Each entry has an `id`.
    notes: dict[str, list[dict[str, Any]]] = field(default_factory=dict)


@dataclass
class Shard:
    rows: pa.Table
    ledger: Ledger

    @classmethod
    def of(cls, rows: pa.Table, rejections: Iterable[Rejection], **notes: Any) -> "Shard":
        return cls(rows, Ledger(notes={"rejected": list(map(asdict, rejections)), **notes}))

    def only(self, ids: Collection[str]) -> "Shard":
        inputs = {name: value for name, value in self.ledger.inputs.items() if name in ids}
        notes = {
            kind: [entry for entry in entries if entry["id"] in inputs]
            for kind, entries in self.ledger.notes.items()
        }
        kept = pc.is_in(self.rows["id"], pa.array(list(inputs), pa.string()))
        return Shard(self.rows.filter(kept), Ledger(inputs, notes))

    def write(self, uri: str) -> None:
        storage.write_table(uri, self.rows, {_FOOTER_KEY: json.dumps(vars(self.ledger))})


def merge(shards: Sequence[Shard]) -> Shard:
    ledger = Ledger()
    for shard in shards:
        ledger.inputs |= shard.ledger.inputs
        for kind, entries in shard.ledger.notes.items():
            ledger.notes.setdefault(kind, []).extend(entries)
    return Shard(pa.concat_tables([shard.rows for shard in shards]), ledger)


def read_ledger(uri: str) -> Ledger:
    with _opened(uri) as file:
        return Ledger(**json.loads((file.metadata.metadata or {})[_FOOTER_KEY]))


def count_rows(uri: str) -> int:
    with _opened(uri) as file:
        return int(file.metadata.num_rows)


def read_rows(uri: str) -> pa.Table:
    with _opened(uri) as file:
        return file.read(use_threads=False).replace_schema_metadata()


@contextmanager
def _opened(uri: str) -> Iterator[pq.ParquetFile]:
    try:
        with storage.open_file(uri) as file:
            yield pq.ParquetFile(file)
    except (pa.ArrowInvalid, KeyError) as error:
        message = f"{uri} is damaged or not earvox's; move it away and run the job again"
        raise UserError(message) from error
