"""What a run's corpora hold at this moment."""

import hashlib
import os
import pickle
import zlib
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field, replace
from functools import cache, lru_cache, partial

from more_itertools import chunked

from earvox import s3, storage, uris
from earvox.records import Rejection, Utterance

Version = tuple[int, int, bool]  # a file's size, its time of change, and whether it may be read
SINGLE_REQUESTS = 4  # for each page of an object's own folder, and twice that for each above
LEVELS = 3  # of folders above an object
PACK = 1024  # utterances


@dataclass
class Inventory:
    fingerprints: dict[str, str] = field(default_factory=dict)  # by id
    languages: set[str] = field(default_factory=set)
    rejections: list[Rejection] = field(default_factory=list)
    places: list[str] = field(default_factory=list)  # a sample of the audio's files
    # A fraction of the objects' size. They may hold more utterances than have a fingerprint.
    _packs: list[bytes] = field(default_factory=list)

    def utterances(self) -> Iterator[Utterance]:
        for pack in self._packs:
            yield from (u for u in pickle.loads(zlib.decompress(pack)) if u.id in self.fingerprints)

    def without(self, ids: Collection[str]) -> "Inventory":
        kept = {name: mark for name, mark in self.fingerprints.items() if name not in ids}
        return replace(self, fingerprints=kept)

    def batches(self, size: int) -> Iterator[list[Utterance]]:
        return chunked(self.utterances(), size)


def take_inventory(records: Iterable[Utterance | Rejection], default_language: str) -> Inventory:
    inventory = Inventory()
    for pack in chunked(_noted(inventory, records, default_language), PACK):
        inventory._packs.append(zlib.compress(pickle.dumps(pack), 1))
        inventory.places += pack[0].audio.uri, pack[-1].audio.uri
    return inventory


def _noted(
    inventory: Inventory, records: Iterable[Utterance | Rejection], default_language: str
) -> Iterator[Utterance]:
    version = lru_cache(maxsize=64)(partial(_version, _Objects()))
    for record in records:
        if isinstance(record, Rejection):
            inventory.rejections.append(record)
        elif (file := version(record.audio.uri)) is None:
            inventory.rejections.append(Rejection(record.id, f"missing file: {record.audio.uri}"))
        else:
            language = record.language or default_language
            transcript = record.transcript or record.references.get(language)
            utterance = replace(record, language=language, transcript=transcript)
            inventory.languages.add(language)
            inventory.fingerprints[record.id] = _fingerprint(utterance, file)
            yield utterance


class _Objects:
    """Asks S3 about single objects, and for every few of those lists a page more of its folders.

    So a corpus that fills its folder takes few requests, and one that does not takes few more.
    """

    def __init__(self) -> None:
        self._asked, self._known = Counter[str](), dict[str, tuple[int, int]]()
        self._pages = cache(s3.pages)

    def version(self, uri: str) -> Version | None:
        folder = uri
        for level in range(LEVELS if uri not in self._known else 0):
            if (folder := uris.parent(folder)) == "s3:":
                break
            self._asked[folder] += 1
            if self._asked[folder] % (SINGLE_REQUESTS * 2**level) == 0:
                self._known |= next(self._pages(folder), {})
        if not (known := self._known.get(uri)):
            if not (info := storage.info(uri)).is_file:
                return None
            known = info.size, info.mtime_ns // 10**9
        return known[0], known[1] * 10**9, True


def _version(objects: _Objects, uri: str) -> Version | None:
    """What changes when a file is replaced or made readable; None if there is no such file."""
    if uri.startswith(uris.S3):
        return objects.version(uri)
    try:
        status = os.stat(uri)  # noqa: PTH116
    except PermissionError:
        return 0, 0, False
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns, storage.is_readable(uri)


def _fingerprint(utterance: Utterance, version: Version) -> str:
    """Stored with each row, so its recipe is part of the format."""
    audio = utterance.audio
    place = audio.uri, audio.offset_seconds, audio.duration_seconds, audio.row, audio.channel
    texts = utterance.language, utterance.transcript, sorted(utterance.references.items())
    parts = place, version, texts, *utterance.segments
    return hashlib.blake2b(ascii(parts).encode(), digest_size=8).hexdigest()
