"""What every format is read into, and how its splits are chosen."""

import itertools
import logging
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from earvox import uris
from earvox.errors import BadRecord, UserError
from earvox.records import Rejection, Utterance

log = logging.getLogger(__name__)

# An utterance whose id is empty gets one made from where its audio is.
Record = Utterance | Rejection
Reader = Callable[[], Iterable[Record]]

# Bytes that could not be decoded, which neither Parquet nor JSON can store.
SURROGATE = re.compile("[\ud800-\udfff]")
NO_SPLIT = "unsplit"
SPLIT_NAME = re.compile(r"(train(ing)?|dev|val|valid|validation|eval|test(ing)?)([-_.\d].*)?", re.I)


@dataclass(frozen=True)
class Corpus:
    uri: str
    root: str  # the folder that made-up ids are relative to
    splits: Mapping[str, Reader]
    published: bool = True  # False when the splits are only a user's subfolders

    def matching(self, wanted: str) -> list[str]:
        """The splits that `wanted` names. A file with none is the split that its name says."""
        wanted = wanted.casefold()
        if list(self.splits) == [NO_SPLIT]:
            word = rf"(?<![a-z0-9]){re.escape(wanted)}(?![a-z0-9])"
            if wanted == NO_SPLIT or re.search(word, uris.name(self.uri).casefold()):
                return [NO_SPLIT]
        return [name for name in self.splits if name.casefold() == wanted]

    def choose(self, wanted: Sequence[str]) -> Reader:
        if not wanted and self.published and len(self.splits) > 1:
            raise UserError(f"{self.describe()}; choose with --split")
        if not wanted:
            if len(named := list(filter(SPLIT_NAME.fullmatch, self.splits))) > 1:
                log.warning("Reading %s of %s together; --split takes one", named, self.uri)
            return joined(self.splits.values())
        if not (names := {name for one in wanted for name in self.matching(one)}):
            raise unknown_split(",".join(wanted), [self])
        return joined(reader for name, reader in self.splits.items() if name in names)

    def describe(self) -> str:
        if list(self.splits) == [NO_SPLIT]:
            return f"{self.uri} has no splits"
        listed = ", ".join(list(self.splits)[:20]) + (", …" if len(self.splits) > 20 else "")
        return f"{self.uri} has the split{'s' * (len(self.splits) > 1)} {listed}"


def unknown_split(wanted: str, corpora: Sequence[Corpus]) -> UserError:
    have = "; ".join(corpus.describe() for corpus in corpora)
    return UserError(f"no split {wanted!r}: {have}; name one that exists or leave out --split")


def joined(readers: Iterable[Reader]) -> Reader:
    kept = list(readers)
    return lambda: itertools.chain.from_iterable(reader() for reader in kept)


def merged(root: str, parts: Iterable[tuple[str, Reader]], published: bool = True) -> Corpus:
    """The corpus of a folder, from readers that each belong to a split."""
    readers: dict[str, list[Reader]] = {}
    for split, reader in parts:
        readers.setdefault(split, []).append(reader)
    return Corpus(root, root, {name: joined(readers[name]) for name in sorted(readers)}, published)


@dataclass(frozen=True, slots=True)
class Row:
    """A line of a manifest or table, with its keys in lower case."""

    uri: str
    number: int
    fields: Mapping[str, object]
    problem: str | None = None  # why it could not be parsed
    unit: str = "line"

    def text(self, *keys: str) -> str | None:
        """The first of these fields that is filled."""
        for key in keys:
            value = self.fields.get(key)
            if isinstance(value, str | int | float) and (text := str(value).strip()):
                return text
        return None

    @property
    def split(self) -> str:
        return (self.text("split") or NO_SPLIT).lower()


def _composed(text: str) -> str:
    """Accents as models write them, or a right translation would score as wrong."""
    return unicodedata.normalize("NFC", text)


def _storable(utterance: Utterance) -> Utterance:
    texts = (utterance.id, utterance.transcript or "", *utterance.references.values())
    if SURROGATE.search("".join(texts) + utterance.audio.uri):
        raise BadRecord("not valid UTF-8; save the file as UTF-8")
    references = {code: _composed(text) for code, text in utterance.references.items()}
    transcript = utterance.transcript and _composed(utterance.transcript)
    return replace(utterance, transcript=transcript, references=references)


def records(rows: Iterable[Row], parse: Callable[[Row], Utterance]) -> Iterator[Record]:
    for row in rows:
        try:
            if row.problem:
                raise BadRecord(row.problem)
            yield _storable(parse(row))
        except BadRecord as error:
            name = row.text("id") or f"{uris.name(row.uri)}:{row.number}"
            yield Rejection(name, f"{row.uri}, {row.unit} {row.number}: {error}")


def from_rows(
    uri: str,
    rows: Callable[[], Iterator[Row]],
    parse: Callable[[Row], Utterance],
    columns: Sequence[str] | None = None,
) -> Corpus:
    """The corpus of one file, split by its `split` column. Known `columns` can save a pass."""
    scanned = rows() if columns is None or "split" in map(str.lower, columns) else ()
    names = sorted({row.split for row in scanned if not row.problem}) or [NO_SPLIT]

    def read(name: str) -> Iterator[Record]:
        # A row that could not be parsed might belong to any split.
        return records((row for row in rows() if row.problem or row.split == name), parse)

    return Corpus(uri, uris.parent(uri), {name: partial(read, name) for name in names})
