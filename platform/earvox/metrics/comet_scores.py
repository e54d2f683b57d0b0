"""COMET's saved scores: comet/<revision>/*.parquet in a sweep's folder, one folder a checkpoint."""

import json
import uuid
from collections.abc import Mapping
from dataclasses import dataclass

import pyarrow as pa

from earvox import storage
from earvox.errors import UserError
from earvox.runs.folder import RunFolder
from earvox.runs.shard import read_rows
from earvox.text import normalize

PART = "comet"
_CURRENT = "current.json"
_TEXTS = ("source", "hypothesis", "reference")
Triple = tuple[str, str, str]


def triple(source: str, hypothesis: str, reference: str) -> Triple:
    return normalize(source), normalize(hypothesis), normalize(reference)


@dataclass(frozen=True)
class CometScores:
    model: str
    revision: str
    scores: Mapping[Triple, float]

    def get(self, source: str | None, hypothesis: str, reference: str | None) -> float | None:
        """The score as COMET gives it, about 0 to 1, or None if these texts were not scored."""
        if source is None or reference is None:
            return None
        return self.scores.get(triple(source, hypothesis, reference))


def read(folder: RunFolder) -> CometScores | None:
    """The scores of the checkpoint that last went through the whole sweep, if one has."""
    uri = folder.path(PART, _CURRENT)
    if not storage.is_file(uri):
        return None
    try:
        current = json.loads(storage.read(uri))
        model, revision = current["model"], current["revision"]
    except (ValueError, KeyError, TypeError) as error:
        raise UserError(f"{uri} is damaged; delete it and run `earvox score` again") from error
    return CometScores(model, revision, saved(folder, revision))


def saved(folder: RunFolder, revision: str) -> dict[Triple, float]:
    """All that one checkpoint has scored so far."""
    return {
        (row["source"], row["hypothesis"], row["reference"]): row["score"]
        for uri in folder.shards(f"{PART}/{revision}")
        for row in read_rows(uri).to_pylist()
    }


def add(folder: RunFolder, revision: str, scores: Mapping[Triple, float]) -> None:
    rows = [dict(zip(_TEXTS, texts, strict=True), score=score) for texts, score in scores.items()]
    schema = pa.schema(dict.fromkeys(_TEXTS, pa.string()) | {"score": pa.float64()})
    uri = folder.path(PART, revision, f"{uuid.uuid4().hex}.parquet")
    storage.write_table(uri, pa.Table.from_pylist(rows, schema))


def select(folder: RunFolder, model: str, revision: str) -> None:
    """Make this checkpoint's scores the ones that `read` gives."""
    text = json.dumps({"model": model, "revision": revision}, indent=2)
    storage.write(folder.path(PART, _CURRENT), f"{text}\n".encode())
