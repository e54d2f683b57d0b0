"""The values in a row: paths, times, languages and texts."""

import math
import re
from collections.abc import Iterable, Mapping

from earvox import storage, uris
from earvox.corpora.corpus import Row
from earvox.errors import BadRecord, UserError
from earvox.languages import language_code, target_code
from earvox.records import AudioSource, Utterance

TRANSCRIPT = ("transcript", "raw_transcription", "transcription", "sentence", "text")
LANGUAGE = ("language", "source_language", "source_lang", "locale", "lang")
REFERENCE = re.compile(r"references?\.(.+)|references?_(?!id$)([a-z]{2})")
MAX_SECONDS = 10**7
# With three digits after it, a comma might separate thousands.
DECIMAL_COMMA = re.compile(r"(?![1-9]\d{0,2},\d{3}$)\d+,\d+")
# As a spreadsheet shows it: 1,200.5, 1.200,5 or 1 200,5.
GROUPED = re.compile(r"(?P<whole>\d{1,3}([.,\s'])\d{3}(?:\2\d{3})*)(?!\2)[.,](?P<rest>\d+)")


def utterance(row: Row, audio: AudioSource) -> Utterance:
    """The utterance of a row in a manifest or a Parquet file."""
    source = language(row.text(*LANGUAGE))
    return Utterance(row.text("id") or "", audio, source, row.text(*TRANSCRIPT), _references(row))


def path(folder: str, written: str | None) -> str:
    if not written:
        raise BadRecord("no audio path")
    if "://" in written and not written.startswith(uris.S3):
        raise BadRecord("audio must be a path or an s3:// address; download it first")
    if "\\" in written and "/" not in written and not storage.is_file(f"{folder}/{written}"):
        written = written.replace("\\", "/")
    return uris.join(folder, written)


def segment(uri: str, row: Row, start: str = "offset", channel: int | None = None) -> AudioSource:
    offset, duration = seconds(row, start) or 0.0, seconds(row, "duration")
    if duration == 0:
        raise BadRecord("duration is 0; leave it out to read to the end")
    return AudioSource(uri, offset, duration, channel=channel)


def seconds(row: Row, key: str) -> float | None:
    if (text := row.text(key)) is None and not isinstance(row.fields.get(key), list | dict):
        return None
    text = text or str(row.fields[key])
    if grouped := GROUPED.fullmatch(text):
        text = f"{grouped['whole'].replace(grouped[2], '')}.{grouped['rest']}"
    try:
        value = float(text.replace(",", ".") if DECIMAL_COMMA.fullmatch(text) else text)
    except ValueError:
        value = math.nan
    if not 0 <= value <= MAX_SECONDS:
        raise BadRecord(f"{key} is {text[:40]!r}; write seconds, such as 12.5")
    return value


def index(row: Row, key: str) -> int | None:
    if (text := row.text(key)) is not None and not re.fullmatch(r"[0-9]{1,12}", text):
        raise BadRecord(f"{key} is {text[:40]!r}; write a whole number, counted from 0")
    return None if text is None else int(text)


def language(spelling: str | None) -> str | None:
    try:
        return language_code(spelling) if spelling else None
    except UserError as error:
        raise BadRecord(str(error)) from error


def known_language(spelling: str) -> str | None:
    """The code of a folder or file name, or None if it names no language."""
    try:
        return language_code(spelling)
    except UserError:
        return None


def _in_usual_script(spelling: str) -> bool:
    try:
        return bool(target_code(spelling))
    except UserError:
        return False


def references(texts: Iterable[tuple[str, object]]) -> dict[str, str]:
    """Texts by language code. Of `zh-CN` and `zh-TW`, the code's usual script is kept."""
    found: dict[str, str] = {}
    for spelling, text in texts:
        if not isinstance(text, str | None):
            raise BadRecord(f"the reference for {spelling} is not one text")
        text = (text or "").strip()
        code = language(spelling) if text else None
        if code and (code not in found or _in_usual_script(spelling)):
            found[code] = text
    return found


def _references(row: Row) -> dict[str, str]:
    nested = row.fields.get("references") or {}
    if not isinstance(nested, Mapping):
        raise BadRecord("references must map languages to texts; in a table, use references.de")
    texts = list(nested.items())
    for key, text in row.fields.items():
        if column := REFERENCE.fullmatch(key):
            texts.append((column[1] or column[2], text))
    translation = row.fields.get("translation")
    if isinstance(translation, Mapping):
        texts.extend(translation.items())
    elif target := row.text("target_language", "target_lang"):
        texts.append((target, translation))
    return references(texts)
