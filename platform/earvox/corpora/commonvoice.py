"""Common Voice, and CoVoST 2, which translates its clips."""

import re
from collections.abc import Iterator, Sequence
from functools import partial

from earvox import storage, uris
from earvox.corpora import fields
from earvox.corpora.corpus import NO_SPLIT, Corpus, Record, Row, records
from earvox.corpora.textfiles import Table
from earvox.errors import BadRecord, UserError
from earvox.records import AudioSource, Utterance

SPLITS = ("dev", "invalidated", "other", "test", "train", "validated")
CLIP = re.compile(r"common_voice_(.+)_\d+\.\w+")
COVOST = re.compile(r"covost_v2\.([\w-]+?)_([\w-]+)(?:\.(\w+))?\.tsv(?:\.gz)?", re.IGNORECASE)


def tables(folder: str) -> dict[str, str]:
    """A language folder's tables by split; none if it is not such a folder."""
    if not storage.is_folder(uris.join(folder, "clips")):
        return {}
    named = {split: uris.join(folder, f"{split}.tsv") for split in SPLITS}
    found = {split: uri for split, uri in named.items() if storage.is_file(uri)}
    return {split: uri for split, uri in found.items() if is_table(Table(uri, ["path"]))}


def is_table(table: Table) -> bool:
    columns = set(table.columns)
    return "path" in columns and len(columns & {"client_id", "sentence", "up_votes"}) > 1


def open_folder(folder: str) -> Corpus:
    return Corpus(
        folder, folder, {name: partial(_read, uri) for name, uri in tables(folder).items()}
    )


def open_table(uri: str) -> Corpus:
    if not storage.is_folder(clips := uris.join(uris.parent(uri), "clips")):
        raise UserError(
            f"{uri} is a Common Voice table, but {clips} is missing; put its clips there"
        )
    return Corpus(uri, uris.parent(uri), {NO_SPLIT: partial(_read, uri)})


def _read(uri: str) -> Iterator[Record]:
    return records(Table(uri, ["path"]).rows(), partial(_clip, uris.parent(uri)))


def _clip(folder: str, row: Row) -> Utterance:
    uri = fields.path(uris.join(folder, "clips"), row.text("path"))
    if "." not in uris.name(uri):  # as in the first release
        uri += ".mp3"
    name = uris.name(uri)
    named = CLIP.fullmatch(name)
    language = fields.language(row.text("locale") or (named[1] if named else None))
    return Utterance(name.rpartition(".")[0], AudioSource(uri), language, row.text("sentence"))


def is_covost(uri: str) -> bool:
    return bool(COVOST.fullmatch(uris.name(uri)))


def _name(uri: str) -> tuple[str, str, str | None]:
    """A CoVoST table's source language, target language and, if it holds only one, split."""
    named = COVOST.fullmatch(uris.name(uri))
    assert named
    return named[1], named[2], named[3]


def clips_folder(table: str, given: Sequence[str]) -> str:
    """The Common Voice folder for a CoVoST table: one that was given, or one next to the table."""
    source = _name(table)[0]
    for place in (*given, uris.parent(table)):
        for folder in (place, uris.join(place, source)):
            first = (next(iter(_read(uri)), None) for uri in tables(folder).values())
            spoken = {record.language for record in first if isinstance(record, Utterance)}
            if spoken & {None, fields.known_language(source)}:
                return uris.real(folder)
    raise UserError(
        f"{table} is CoVoST 2, whose audio is Common Voice's; also name Common Voice's {source} "
        "folder (the one that holds clips/ and validated.tsv), or put the table in or beside it"
    )


def _rows(uri: str) -> Iterator[tuple[str, Row]]:
    table = Table(uri, ["translation"])
    if "path" not in table.columns:
        raise UserError(f"{uri} lacks CoVoST's path and translation columns; download it again")
    only = _name(uri)[2]
    for row in table.rows():
        split = only or row.split
        # The published training set is these two together.
        yield ("train" if split == "train_covost" else split), row


def open_covost(addresses: Sequence[str], folder: str) -> Corpus:
    """Tables that translate one Common Voice folder, with a clip's translations put together."""
    splits = sorted({split for uri in addresses for split, row in _rows(uri) if not row.problem})
    return Corpus(
        addresses[0], folder, {name: partial(_covost, addresses, folder, name) for name in splits}
    )


def _covost(addresses: Sequence[str], folder: str, split: str) -> Iterator[Record]:
    def rows(uri: str) -> Iterator[Row]:
        return (row for name, row in _rows(uri) if name == split or row.problem)

    texts: dict[str | None, list[tuple[str, str]]] = {}
    for uri in addresses:
        for row in rows(uri):
            kept = texts.setdefault(row.text("path"), [])
            if (text := row.text("translation")) and "TO REMOVE" not in text:
                kept.append((_name(uri)[1], text))
    sentences = {
        row.text("path"): row.text("sentence")
        for uri in tables(folder).values()
        for row in Table(uri, ["path"]).rows()
        if row.text("path") in texts
    }

    def parse(row: Row) -> Utterance:
        clip, path = _clip(folder, row), row.text("path")
        if not texts[path]:
            raise BadRecord("its translation is empty or marked for removal")
        if path not in sentences and not storage.is_file(clip.audio.uri):
            raise BadRecord(f"{path} is not in {folder}; CoVoST 2 was made from release 4")
        language = fields.language(_name(row.uri)[0])
        transcript = clip.transcript or sentences.get(path)
        return Utterance(clip.id, clip.audio, language, transcript, fields.references(texts[path]))

    seen: set[str | None] = set()
    for uri in addresses:
        yield from records(
            (row for row in rows(uri) if row.problem or row.text("path") not in seen), parse
        )
        seen.update(row.text("path") for row in rows(uri))
