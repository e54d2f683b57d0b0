"""IWSLT's segmentation files: whole talks, the times of their sentences, and a text per line."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import partial

import yaml

from earvox import storage, uris
from earvox.corpora import fields
from earvox.corpora.corpus import NO_SPLIT, Corpus, Record, Row, records
from earvox.corpora.textfiles import lines
from earvox.errors import BadRecord, UserError
from earvox.records import AudioSource, Utterance

KEYS = frozenset({"wav", "offset", "duration"})
AUDIO_FOLDERS = (".", "wav", "../wav", "audio", "../audio")
MAX_BYTES = 2**26
# Every value stays text, and the C parser takes seconds where the other takes minutes.
_LOADER = yaml.CBaseLoader


def open_segmentation(uri: str) -> Corpus:
    rows = _rows(uri)
    texts = {code: _sentences(file, len(rows)) for code, file in _text_files(uri).items()}
    return Corpus(uri, uris.parent(uri), {NO_SPLIT: partial(_talks, rows, texts)})


def _rows(uri: str) -> list[Row]:
    if storage.info(uri).size > MAX_BYTES:
        raise UserError(f"{uri} is over 64 MB; split it by talks")
    try:
        items = yaml.load("".join(lines(uri)), _LOADER)
    except (yaml.YAMLError, UnicodeError) as error:
        raise UserError(f"{uri} is not valid YAML ({' '.join(str(error).split())})") from error
    if not isinstance(items, list) or not any(isinstance(item, dict) for item in items):
        raise UserError(f"{uri} is no segmentation; it has to list wav, offset and duration")
    entries = (item.items() if isinstance(item, dict) else () for item in items)
    return [
        Row(uri, number, {key.lower(): value for key, value in entry}, unit="segment")
        for number, entry in enumerate(entries, 1)
    ]


def _text_files(uri: str) -> dict[str, str]:
    """By language: beside talks.yaml, talks.de or talks.de.txt."""
    stem = re.escape(uris.name(uri).rpartition(".")[0])
    pattern = re.compile(rf"{stem}\.([a-z]{{2}}(?:[-_]\w+)?|[a-z]{{3}}(?=\.))(\.txt)?", re.I)
    files = storage.files(uris.parent(uri), recursive=False)
    named = ((pattern.fullmatch(uris.name(file)), file) for file in files)
    return {code: f for found, f in named if found and (code := fields.known_language(found[1]))}


def _sentences(uri: str, count: int) -> list[str]:
    texts = [line.strip() for line in lines(uri)]
    if len(texts) != count:
        texts = list(filter(None, texts))
    if len(texts) != count:
        raise UserError(f"{uri} has {len(texts)} lines for {count} segments; give one for each")
    return texts


def _talks(rows: Sequence[Row], texts: Mapping[str, list[str]]) -> Iterator[Record]:
    talks: dict[str | None, list[Row]] = {}
    for row in rows:
        talks.setdefault(row.text("wav"), []).append(row)
    for own in talks.values():
        yield from records(own[:1], partial(_talk, own, texts))


def _talk(rows: Sequence[Row], texts: Mapping[str, list[str]], first: Row) -> Utterance:
    timed = sorted((_times(row), row.number - 1) for row in rows)
    references = {code: "\n".join(own[at] for _, at in timed) for code, own in texts.items()}
    segments = tuple(times for times, _ in timed)
    return Utterance("", AudioSource(_audio(first)), references=references, segments=segments)


def _times(row: Row) -> tuple[float, float]:
    try:
        offset, duration = fields.seconds(row, "offset"), fields.seconds(row, "duration")
    except BadRecord as error:
        raise BadRecord(f"in its talk's segment {row.number}, {error}") from error
    if offset is None or not duration:
        raise BadRecord(f"its talk's segment {row.number} lacks an offset or a duration")
    return offset, duration


def _audio(row: Row) -> str:
    folders = [uris.join(uris.parent(row.uri), folder) for folder in AUDIO_FOLDERS]
    stated = [fields.path(folder, row.text("wav")) for folder in folders]
    return next(filter(storage.is_file, [*stated, *(f"{uri}.wav" for uri in stated)]), stated[0])
