"""Lines, tables and JSON as people save them, read a line at a time."""

import csv
import gzip
import io
import itertools
import json
import re
import zlib
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import charset_normalizer

from earvox import storage
from earvox.corpora.corpus import Row
from earvox.errors import UserError

ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]  # in order of preference
SEPARATORS = "\t,;|"
MAX_TITLE_LINES = 20
MAX_CHARACTERS = 2**28  # of one line, and of a JSON array, since each is parsed whole
CSV_QUOTED = re.compile(r'"(?=.*"".)((?:[^"]|"")*)"')


@contextmanager
def _open(uri: str) -> Iterator[Any]:
    try:
        with storage.open_binary(uri) as file:
            yield gzip.GzipFile(fileobj=file) if uri.lower().endswith(".gz") else file
    except (gzip.BadGzipFile, EOFError, zlib.error, UnicodeError) as error:
        raise UserError(f"{uri} is damaged ({error}); copy or save it again") from error


def lines(uri: str) -> Iterator[str]:
    """Undecodable bytes are kept as surrogates, so that they cost only their own row."""
    with _open(uri) as file:
        head = (file.read(2**20) + file.readline(2**20)).rstrip(b"\n")
        matches = charset_normalizer.from_bytes(head, cp_isolation=ENCODINGS)
        encoding = min((match.encoding for match in matches), key=ENCODINGS.index, default="utf_8")
        file.seek(0)
        text = io.TextIOWrapper(file, encoding, errors="surrogateescape")
        while line := text.readline(MAX_CHARACTERS):
            if len(line) == MAX_CHARACTERS:
                raise UserError(f"{uri} has a line of over 256 MB; put each record on its own line")
            yield line.lstrip("\ufeff")


def _key(name: str) -> str:
    return "_".join(name.lower().split())


def json_rows(uri: str) -> Iterator[Row]:
    """The objects of a JSON Lines file or of a JSON array."""
    opening = "".join(itertools.islice(filter(None, map(str.strip, lines(uri))), 2))
    if re.match(r"\[\s*[{\]]", opening):
        yield from _array_rows(uri)
        return
    for number, line in enumerate(lines(uri), 1):
        if line.strip():
            try:
                yield _json_row(uri, number, json.loads(line), "line")
            except (ValueError, RecursionError):
                yield Row(uri, number, {}, "not valid JSON")


def _array_rows(uri: str) -> Iterator[Row]:
    text = io.StringIO()
    for line in lines(uri):
        if text.write(line) and text.tell() > MAX_CHARACTERS:
            raise UserError(f"{uri} is a JSON array of over 256 MB; save it as JSON Lines")
    try:
        items = json.loads(text.getvalue())
    except (ValueError, RecursionError) as error:
        raise UserError(f"{uri} is not valid JSON ({error}); correct it") from error
    return (_json_row(uri, number, item, "item") for number, item in enumerate(items, 1))


def _json_row(uri: str, number: int, item: object, unit: str) -> Row:
    if not isinstance(item, dict):
        return Row(uri, number, {}, "not a JSON object", unit)
    return Row(uri, number, {_key(name): value for name, value in item.items()}, unit=unit)


class Table:
    """A CSV or TSV file. `columns` is empty if no line near the top names one of `keys`."""

    def __init__(self, uri: str, keys: Collection[str] = (), columns: Sequence[str] = ()) -> None:
        """Give `columns` for a tab-separated file that has no header."""
        self.uri = uri
        self._skip, self._separator, self.columns = (
            (0, "\t", list(columns)) if columns else self._header(keys)
        )

    def _header(self, keys: Collection[str]) -> tuple[int, str, list[str]]:
        for number, line in enumerate(itertools.islice(lines(self.uri), MAX_TITLE_LINES), 1):
            separator = max(SEPARATORS, key=line.count)
            if not line.count(separator):  # One column: a comma in it is part of a file name.
                separator = "\t"
            names = [_key(name.strip().strip('"')) for name in line.split(separator)]
            if any(name in keys for name in names):
                return number, separator, names
        return 0, "\t", []

    def rows(self) -> Iterator[Row]:
        if twice := {name for name in self.columns if name and self.columns.count(name) > 1}:
            raise UserError(f"{self.uri} has two columns named {min(twice)}; rename one")
        for number, cells in self._quoted() if self._is_quoted() else self._by_line():
            if cells is None:
                yield Row(self.uri, number, {}, "a quotation mark is out of place")
            elif any(map(str.strip, cells)) and not self._is_header(cells):
                yield self._row(number, cells)

    def _is_header(self, cells: list[str]) -> bool:
        return all(
            _key(cell) == name for cell, name in zip(cells, self.columns, strict=False)
        ) and (len(cells) == len(self.columns))

    def _row(self, number: int, cells: list[str]) -> Row:
        if any(map(str.strip, cells[len(self.columns) :])):
            problem = f"{len(cells)} cells under {len(self.columns)} columns"
            return Row(self.uri, number, {}, f"{problem}; quote text that holds the separator")
        return Row(self.uri, number, dict(zip(self.columns, cells, strict=False)))

    def _body(self) -> Iterator[str]:
        return itertools.islice(lines(self.uri), self._skip, None)

    def _reader(self, source: Iterator[str]) -> Any:
        return csv.reader(source, delimiter=self._separator, strict=True, skipinitialspace=True)

    def _quoted(self) -> Iterator[tuple[int, list[str]]]:
        reader, done = self._reader(self._body()), 0
        for cells in reader:
            yield self._skip + done + 1, cells
            done = reader.line_num

    def _is_quoted(self) -> bool:
        """Whether the file obeys CSV's quoting, in which a stray quote would swallow rows."""
        try:
            cells = itertools.chain.from_iterable(self._reader(self._body()))
            return not any("\n" in cell and "\t" in cell for cell in cells)
        except csv.Error:
            return False

    def _by_line(self) -> Iterator[tuple[int, list[str] | None]]:
        for number, line in enumerate(self._body(), self._skip + 1):
            try:
                yield number, self._cells(line)
            except csv.Error:
                yield number, None

    def _cells(self, line: str) -> list[str]:
        if self._separator != "\t":
            return list(next(self._reader(iter([line]))))
        cells = next(csv.reader([line], delimiter="\t", quoting=csv.QUOTE_NONE))
        return [_unquote(cell) for cell in cells]


def _unquote(cell: str) -> str:
    """Quotes in such a file are the text's own, unless they are doubled inside a quoted cell."""
    quoted = CSV_QUOTED.fullmatch(cell)
    return quoted[1].replace('""', '"') if quoted else cell
