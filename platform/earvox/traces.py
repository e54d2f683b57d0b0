"""Traces as Parquet rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from earvox.records import AudioSource, Chain, Step, Trace, Utterance

_AUDIO = pa.struct(
    {
        "uri": pa.string(),
        "offset_seconds": pa.float64(),
        "duration_seconds": pa.float64(),
        "row": pa.int64(),
        "channel": pa.int64(),
    }
)
_TRACE = {
    "id": pa.string(),
    "source_language": pa.string(),
    "target_language": pa.string(),
    "steps": pa.list_(pa.struct({"end_seconds": pa.float64(), "text": pa.string()})),
    "duration_seconds": pa.float64(),
    "audio": _AUDIO,
    "transcript": pa.string(),
    "references": pa.map_(pa.string(), pa.string()),
}
CHAINS = pa.schema(_TRACE | {"margin": pa.float64()})


def to_table(chains: Sequence[Chain]) -> pa.Table:
    return pa.Table.from_pylist([_row(c) | {"margin": c.margin} for c in chains], CHAINS)


def from_table(table: pa.Table) -> Iterator[Chain]:
    for batch in table.to_batches(max_chunksize=1024):
        for row in batch.to_pylist():
            yield Chain(*_trace_fields(row), row["margin"])


def _row(trace: Trace) -> dict[str, Any]:
    utterance = trace.utterance
    return {
        "id": utterance.id,
        "source_language": utterance.language,
        "target_language": trace.target_language,
        "steps": [(step.end_seconds, step.text) for step in trace.steps],
        "duration_seconds": trace.duration_seconds,
        "audio": asdict(utterance.audio),
        "transcript": utterance.transcript,
        "references": list(utterance.references.items()),
    }


def _trace_fields(row: Mapping[str, Any]) -> tuple[Utterance, str, tuple[Step, ...]]:
    audio, references = AudioSource(**row["audio"]), dict(row["references"])
    utterance = Utterance(row["id"], audio, row["source_language"], row["transcript"], references)
    return utterance, row["target_language"], tuple(Step(**step) for step in row["steps"])
