"""Whether a run may go on in a folder that holds an earlier one's results."""

from typing import Any

from earvox import storage
from earvox.errors import UserError
from earvox.runs.folder import RETIRED, TRACES, RunFolder
from earvox.runs.shard import count_rows

_OPTIONS = {"source": "--from", "corpora": "the corpora", "chains": "the chains in"}
_REVISIONS = {
    "model_revision": "model",
    "adapter_revisions": "adapter",
    "wait_policy_revision": "wait policy",
}


def earlier_record(folder: RunFolder, command: str) -> dict[str, Any] | None:
    """The record of the run that the folder belongs to. A run that gave no row has no claim."""
    record, shards = folder.record(), folder.shards(TRACES) + folder.shards(RETIRED)
    if record is None and (shards or storage.is_file(folder.path("rejected.jsonl"))):
        raise UserError(f"{folder.uri} holds results but no run.json; change --out")
    _check_command(folder, record, command)
    if any(map(count_rows, shards)):
        return record
    for uri in shards:
        storage.delete(uri)
    return None


def earlier_training(
    folder: RunFolder, command: str = "train", result: str = "adapter"
) -> dict[str, Any] | None:
    """The same for training, where a run that saved no weights has no claim."""
    _check_command(folder, record := folder.record(), command)
    if record is None and storage.files(folder.path(result)):
        raise UserError(f"{folder.uri} holds {result}/ but no run.json; change --out")
    saved = (uri.endswith(".safetensors") for uri in storage.files(folder.uri))
    return record if record and any(saved) else None


def _check_command(folder: RunFolder, record: dict[str, Any] | None, command: str) -> None:
    if record and record.get("command") != command:
        raise UserError(f"{folder.uri} holds the output of {record.get('command')}; change --out")


def check_same(folder: RunFolder, earlier: dict[str, Any], record: dict[str, Any]) -> None:
    for name, value in record["settings"].items():
        before = earlier["settings"].get(name)
        if value != before and not _grew(name, before, value):
            option = _OPTIONS.get(name, "--" + name.replace("_", "-"))
            raise UserError(
                f"{folder.uri} was made with {option} {_spelled(before)}, not {_spelled(value)};"
                " use that setting, move that folder away or change --out"
            )
    for name, what in _REVISIONS.items():
        if earlier.get(name) != record.get(name):
            raise UserError(f"the {what} has changed since {folder.uri} was made; change --out")


def _grew(name: str, before: Any, now: Any) -> bool:
    """More input is the same run: a higher limit, or corpora added at the end."""
    if name == "limit":
        return now is None or (before is not None and now > before)
    return name == "corpora" and now[: len(before)] == before


def _spelled(value: Any) -> str:
    if isinstance(value, list):
        return ",".join(map(_spelled, value)) or "unset"
    return "unset" if value is None else f"{value:g}" if isinstance(value, float) else str(value)
