"""Traces as Parquet rows."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any

import pyarrow as pa

from earvox.records import AudioSource, Chain, OperatingPoint, Rollout, Step, Trace, Utterance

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
    "segments": pa.list_(pa.struct({"offset": pa.float64(), "duration": pa.float64()})),
}
CHAINS = pa.schema(_TRACE | {"margin": pa.float64()})
_POINT = {
    "adapter": pa.string(),
    "protocol": pa.string(),
    "policy": pa.string(),
    "value": pa.float64(),
}
_MEASURED = {
    "compute_seconds": pa.list_(pa.float64()),
    "speech_start_seconds": pa.float64(),
    "offline_text": pa.string(),
    "vad": pa.bool_(),
}
ROLLOUTS = pa.schema(_TRACE | _POINT | _MEASURED)
# One row for each teacher-forced position of a chain.
CALIBRATION = pa.schema(
    {
        "id": pa.string(),
        "target_language": pa.string(),
        "adapter": pa.string(),
        "protocol": pa.string(),
        "end_seconds": pa.float64(),
        "early": pa.bool_(),  # the boundary lies in the first third of the audio
        "label": pa.bool_(),  # the chain goes on writing here
        "probability": pa.float64(),  # the model's, of going on
    }
)


def chain_table(chains: Sequence[Chain]) -> pa.Table:
    return pa.Table.from_pylist([_row(c) | {"margin": c.margin} for c in chains], CHAINS)


def rollout_table(rollouts: Sequence[Rollout]) -> pa.Table:
    rows = [
        _row(r) | asdict(r.point) | {name: getattr(r, name) for name in _MEASURED} for r in rollouts
    ]
    return pa.Table.from_pylist(rows, ROLLOUTS)


def chains(table: pa.Table) -> Iterator[Chain]:
    return (Chain(*_trace_fields(row), row["margin"]) for row in _rows(table))


def rollouts(table: pa.Table) -> Iterator[Rollout]:
    for row in _rows(table):
        yield Rollout(
            *_trace_fields(row),
            OperatingPoint(*(row[name] for name in _POINT)),
            tuple(row["compute_seconds"]),
            row["speech_start_seconds"],
            row["offline_text"],
            row["vad"],
        )


def either(table: pa.Table) -> Iterator[Trace]:
    return chains(table) if "margin" in table.column_names else rollouts(table)


def _rows(table: pa.Table) -> Iterator[dict[str, Any]]:
    for batch in table.to_batches(max_chunksize=1024):
        yield from batch.to_pylist()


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
        "segments": utterance.segments,
    }


def _trace_fields(row: Mapping[str, Any]) -> tuple[Utterance, str, tuple[Step, ...]]:
    audio, references = AudioSource(**row["audio"]), dict(row["references"])
    segments = tuple((one["offset"], one["duration"]) for one in row["segments"])
    texts = row["source_language"], row["transcript"], references
    utterance = Utterance(row["id"], audio, *texts, segments)
    return utterance, row["target_language"], tuple(Step(**step) for step in row["steps"])
