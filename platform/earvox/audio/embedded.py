"""Audio files held in a Parquet column."""

import bisect
import itertools
from collections.abc import Hashable
from functools import lru_cache

import pyarrow as pa
import pyarrow.parquet as pq

from earvox import storage
from earvox.errors import BadRecord


def audio_column(schema: pa.Schema) -> str | None:
    """The column of encoded files: Hugging Face's `struct<bytes, path>`, or bytes named `audio`."""
    for field in sorted(schema, key=lambda field: field.name.lower() != "audio"):
        if pa.types.is_struct(field.type) and "bytes" in field.type.names:
            return str(field.name)
        if field.name.lower() == "audio" and field.type in (pa.binary(), pa.large_binary()):
            return str(field.name)
    return None


def is_damage(error: Exception) -> bool:
    """Whether a Parquet reader's error is about the file's content, not about reaching it."""
    if isinstance(error, OSError):  # pyarrow has this one type for both.
        return error.errno is None and "AWS Error" not in str(error)
    return not isinstance(error, MemoryError)


def read(uri: str, row: int) -> bytes | str:
    """A row's encoded file, or its path where the row holds no more than that."""
    try:
        cell = _cell(uri, row)
    except (pa.ArrowException, OSError) as error:
        if is_damage(error):
            raise BadRecord(f"unreadable Parquet file: {uri}") from error
        raise
    if isinstance(cell, dict):
        cell = cell.get("path") if cell["bytes"] is None else cell["bytes"]
    if not isinstance(cell, bytes | str):
        raise BadRecord(f"empty audio: none in row {row} of {uri}")
    return cell


def _cell(uri: str, row: int) -> object:
    found = storage.info(uri)
    version = (found.size, found.mtime_ns)
    starts = _group_starts(uri, version)
    if not 0 <= row < starts[-1]:
        raise BadRecord(f"missing row {row}: {uri} has {starts[-1]}")
    group = bisect.bisect_right(starts, row) - 1
    return _group(uri, version, group)[row - starts[group]].as_py()


@lru_cache(maxsize=16)
def _metadata(uri: str, version: Hashable) -> pq.FileMetaData:
    with storage.open_file(uri) as file:
        return pq.read_metadata(file)


@lru_cache(maxsize=16)
def _group_starts(uri: str, version: Hashable) -> list[int]:
    metadata = _metadata(uri, version)
    sizes = (metadata.row_group(group).num_rows for group in range(metadata.num_row_groups))
    return list(itertools.accumulate(sizes, initial=0))


@lru_cache(maxsize=1)
def _group(uri: str, version: Hashable, group: int) -> pa.ChunkedArray:
    """The last row group stays in memory, since rows are mostly asked for in order."""
    with storage.open_file(uri) as file:
        parquet = pq.ParquetFile(file, metadata=_metadata(uri, version))
        if (column := audio_column(parquet.schema_arrow)) is None:
            raise BadRecord(f"no audio column in {uri}")
        # In batches, because one array of structs cannot pass 2 GB.
        batches = parquet.iter_batches(64, [group], [column], use_threads=False)
        return pa.chunked_array([batch.column(0) for batch in batches])
