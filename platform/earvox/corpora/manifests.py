"""Manifests: ours, Hugging Face's metadata files and NeMo's."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache, partial

from earvox import storage, uris
from earvox.corpora import fields
from earvox.corpora.corpus import Corpus, Row, from_rows
from earvox.corpora.textfiles import Table, json_rows
from earvox.errors import UserError
from earvox.records import Utterance

AUDIO = ("audio", "audio_filepath", "audio_path", "audio_file", "file_name", "path", "file")
SAMPLE_ROWS = 100  # The kind of a JSON manifest is told from so many.


def json_keys(uri: str) -> set[str]:
    return {key for row in itertools.islice(json_rows(uri), SAMPLE_ROWS) for key in row.fields}


def open_json(uri: str, keys: set[str]) -> Corpus:
    if not keys:
        raise UserError(f"{uri} holds no JSON objects; write one on each line")
    if keys.isdisjoint(AUDIO):
        raise UserError(f'{uri} has no "audio" field; give each record the path of its audio')
    rows = partial(json_rows, uri)
    if "audio_filepath" in keys:
        return from_rows(uri, rows, partial(_nemo, finder(uri)))
    return from_rows(uri, rows, parse)


def open_table(table: Table) -> Corpus:
    if not table.columns:
        raise UserError(f"{table.uri} has no audio column; add a header that names one `audio`")
    return from_rows(table.uri, table.rows, parse, table.columns)


def parse(row: Row) -> Utterance:
    uri = fields.path(uris.parent(row.uri), row.text(*AUDIO))
    audio = fields.segment(uri, row, channel=fields.index(row, "audio_channel"))
    return fields.utterance(row, replace(audio, row=fields.index(row, "audio_row")))


def manifest_row(utterance: Utterance) -> dict[str, object]:
    """What `parse` reads back."""
    audio = utterance.audio
    row = {
        "id": utterance.id,
        "audio": audio.uri,
        "offset": audio.offset_seconds or None,
        "duration": audio.duration_seconds,
        "audio_row": audio.row,
        "audio_channel": audio.channel,
        "language": utterance.language,
        "transcript": utterance.transcript,
        "references": dict(utterance.references) or None,
    }
    return {name: value for name, value in row.items() if value is not None}


def _nemo(find: Callable[[str | None], str], row: Row) -> Utterance:
    found = fields.utterance(row, fields.segment(find(row.text(*AUDIO)), row))
    target = fields.language(row.text("target_lang"))
    if target is None or found.language in (None, target):
        return found
    # Where the two languages differ, NeMo's text is the translation.
    references = fields.references([(target, row.text("answer", "text"))])
    return replace(found, transcript=None, references=references)


def finder(manifest: str) -> Callable[[str | None], str]:
    """Finds audio whose path was written on another machine, or from another working directory."""
    home = uris.parent(manifest)

    @cache
    def folder(written: str) -> str:
        stated = fields.path(home, written or ".")
        return next(filter(storage.is_folder, _candidates(home, written or ".")), stated)

    def find(written: str | None) -> str:
        stated = fields.path(home, written)
        if stated.startswith(uris.S3) and not home.startswith(uris.S3):
            return stated
        moved = uris.join(folder(uris.parent(written or "")), uris.name(stated))
        return moved if moved != stated and storage.is_file(moved) else stated

    return find


def _candidates(home: str, written: str) -> Iterator[str]:
    above = home
    while above.strip("/") not in ("", "s3:"):
        yield uris.join(above, written)
        above = uris.parent(above)
    parts = written.strip("/").split("/")
    yield from (uris.join(home, *parts[start:]) for start in range(len(parts) + 1))
