"""FLEURS as published: LANGUAGE/SPLIT.tsv and LANGUAGE/audio/SPLIT/*.wav."""

import itertools
from collections.abc import Iterator
from functools import partial

from earvox import storage, uris
from earvox.corpora import fields
from earvox.corpora.corpus import Corpus, Record, Row, records
from earvox.corpora.textfiles import MAX_TITLE_LINES, Table
from earvox.errors import UserError
from earvox.records import AudioSource, Utterance

SPLITS = ("dev", "test", "train")
COLUMNS = ("sentence_id", "file", "text", "normalised", "characters", "samples", "gender")


def is_table(uri: str) -> bool:
    if uris.name(uri).removesuffix(".tsv") not in SPLITS or not storage.is_file(uri):
        return False
    top = itertools.islice(_rows(uri), MAX_TITLE_LINES)
    return any((row.text("sentence_id") or "").isdigit() and row.text("samples") for row in top)


def tables(folder: str) -> list[str]:
    return list(filter(is_table, (uris.join(folder, f"{split}.tsv") for split in SPLITS)))


def open_tables(uri: str, addresses: list[str]) -> Corpus:
    splits = {uris.name(one).removesuffix(".tsv"): partial(_read, one) for one in addresses}
    return Corpus(uri, uris.parent(addresses[0]), splits)


def _rows(uri: str) -> Iterator[Row]:
    return Table(uri, columns=COLUMNS).rows()


def _clips(uri: str) -> str:
    folder, split = uris.parent(uri), uris.name(uri).removesuffix(".tsv")
    places = (uris.join(folder, "audio", split), uris.join(folder, split))
    if found := next(filter(storage.is_folder, places), None):
        return found
    raise UserError(f"{places[0]} is missing; unpack FLEURS's audio/{split}.tar.gz where it lies")


def _translations(uri: str) -> dict[str | None, dict[str, str]]:
    """By sentence id, the same split's texts in the language folders beside this one."""
    home = uris.parent(uri)
    found: dict[str | None, dict[str, str]] = {}
    for folder in storage.folders(uris.parent(home)):
        sibling = uris.join(folder, uris.name(uri))
        if folder != home and fields.known_language(uris.name(folder)) and is_table(sibling):
            for row in _rows(sibling):
                texts = found.setdefault(row.text("sentence_id"), {})
                texts[uris.name(folder)] = row.text("text") or ""
    return {sentence: fields.references(texts.items()) for sentence, texts in found.items()}


def _read(uri: str) -> Iterator[Record]:
    clips, translations = _clips(uri), _translations(uri)
    locale = uris.name(uris.parent(uri))
    language = fields.known_language(locale)

    def parse(row: Row) -> Utterance:
        audio = AudioSource(fields.path(clips, row.text("file")))
        name = f"{locale}-{uris.name(audio.uri).rpartition('.')[0]}"
        references = translations.get(row.text("sentence_id"), {})
        return Utterance(name, audio, language, row.text("text"), references)

    return records(_rows(uri), parse)
