"""Lhotse's cuts, and its recordings with their supervisions."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from earvox import storage, uris
from earvox.corpora import fields
from earvox.corpora.corpus import NO_SPLIT, Corpus, Record, Row, records
from earvox.corpora.manifests import finder
from earvox.corpora.textfiles import json_rows
from earvox.errors import BadRecord, UserError
from earvox.records import AudioSource, Utterance

KEYS = frozenset({"supervisions", "tracks", "sources", "recording_id"})
SLACK_SECONDS = 0.05  # by which a supervision may pass the edge of its cut

Find = Callable[[str | None], str]


def open_manifest(uri: str, keys: set[str]) -> Corpus:
    if not keys.isdisjoint({"supervisions", "tracks"}):
        read = partial(_read, uri, _cut)
    elif "sources" not in keys:
        read = partial(_supervised, _recordings_of(uri), uri)
    elif supervisions := _partner(uri, "recordings", "supervisions"):
        read = partial(_supervised, uri, supervisions)
    else:
        read = partial(_read, uri, _recording)
    return Corpus(uri, uris.parent(uri), {NO_SPLIT: read})


def _partner(uri: str, kind: str, other: str) -> str | None:
    partner = uris.join(uris.parent(uri), uris.name(uri).replace(kind, other))
    return partner if partner != uri and storage.is_file(partner) else None


def _recordings_of(uri: str) -> str:
    if recordings := _partner(uri, "supervisions", "recordings"):
        return recordings
    raise UserError(
        f"{uri} holds Lhotse supervisions but no audio; put the recordings beside it, "
        "under the same name with `recordings` for `supervisions`"
    )


def _read(uri: str, parse: Callable[[Find, Row], Utterance]) -> Iterator[Record]:
    find = finder(uri)

    def checked(row: Row) -> Utterance:
        try:
            return parse(find, row)
        except (KeyError, TypeError, AttributeError, ValueError) as error:
            raise BadRecord(f"not a complete Lhotse record ({error!r})") from error

    return records(json_rows(uri), checked)


def _supervised(recordings: str, supervisions: str) -> Iterator[Record]:
    by_id = {
        row.text("id"): {key: row.fields.get(key) for key in ("sources", "transforms")}
        for row in json_rows(recordings)
    }

    def parse(find: Find, row: Row) -> Utterance:
        if (recording := by_id.get(row.text("recording_id") or "")) is None:
            raise BadRecord(f"its recording is not in {uris.name(recordings)}")
        return fields.utterance(row, _segment(find, row, recording))

    return _read(supervisions, parse)


def _recording(find: Find, row: Row) -> Utterance:
    uri, _ = _source(find, row.fields, None)
    return Utterance(row.text("id") or "", AudioSource(uri))


def _cut(find: Find, row: Row) -> Utterance:
    cut: Any = row.fields
    if "tracks" in cut:
        raise BadRecord("a mixed cut has no single file; store its audio with Lhotse first")
    if not cut.get("recording"):
        raise BadRecord("the cut has no recording")
    audio = _segment(find, row, cut["recording"])
    spoken = sorted(cut.get("supervisions") or [], key=lambda one: one["start"])
    languages = {fields.language(one.get("language")) for one in spoken} - {None}
    language = languages.pop() if len(languages) == 1 else None
    return Utterance(row.text("id") or "", audio, language, _transcript(spoken, cut["duration"]))


def _transcript(spoken: list[Any], duration: float) -> str | None:
    """None where the cut ends inside a supervision, whose text then says more than is heard."""
    for one in spoken:
        if (
            one["start"] < -SLACK_SECONDS
            or one["start"] + one["duration"] > duration + SLACK_SECONDS
        ):
            return None
    return " ".join(one["text"] for one in spoken if one.get("text")) or None


def _segment(find: Find, row: Row, recording: Any) -> AudioSource:
    uri, channel = _source(find, recording, row.fields.get("channel"))
    return fields.segment(uri, row, "start", channel)


def _source(find: Find, recording: Any, channel: Any) -> tuple[str, int | None]:
    """The file that holds a recording's channel, and the channel's place in that file."""
    if any(change["name"] != "Resample" for change in recording.get("transforms") or []):
        raise BadRecord("the recording is perturbed on the fly; store its audio with Lhotse first")
    if channel is None:
        channel = [number for source in recording["sources"] for number in source["channels"]]
    wanted = set(channel) if isinstance(channel, list) else {channel}
    for source in recording["sources"]:
        if source["type"] not in ("file", "url"):
            raise BadRecord(
                f"its source is a {source['type']}, which is never run or read; use files"
            )
        if wanted == set(source["channels"]):
            return find(source["source"]), None
        if len(wanted) == 1 and wanted < set(source["channels"]):
            return find(source["source"]), source["channels"].index(*wanted)
    raise BadRecord(f"channels {sorted(wanted)} are not one file, nor one channel of a file")
