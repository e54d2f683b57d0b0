"""Ids that are unique within a run and the same in the next."""

import hashlib
import itertools
from collections import Counter
from dataclasses import replace

from earvox import uris
from earvox.corpora.corpus import SURROGATE, Record
from earvox.records import AudioSource, Rejection, Utterance


def encodable(text: str) -> str:
    return text.encode(errors="backslashreplace").decode()


def _digest(*parts: object) -> bytes:
    return hashlib.blake2b(repr(parts).encode(), digest_size=16).digest()


def _key(audio: AudioSource) -> bytes:
    return _digest(
        audio.uri, audio.offset_seconds, audio.duration_seconds, audio.row, audio.channel
    )


class Ids:
    """Gives each record of a run its id. Whoever comes first keeps the plain one."""

    def __init__(self) -> None:
        self._roots: dict[str, str] = {}
        self._taken: set[str] = set()
        self._by_audio: dict[bytes, str] = {}
        self._read: set[str] = set()
        self._rejected: Counter[str] = Counter()

    def assign(self, record: Record, root: str) -> Record:
        if isinstance(record, Rejection):
            return self._reject(record.id, record.reason)
        if SURROGATE.search(record.audio.uri + (record.transcript or "")):
            name = record.id or self._made_up(record.audio, root)
            return self._reject(name, f"{record.audio.uri}: its name or text is not valid UTF-8")
        name = self._reserve(record, root)
        if name in self._read:
            return self._reject(f"{name}~repeat", f"the same recording as {name}, which is kept")
        self._read.add(name)
        return record if record.id == name else replace(record, id=name)

    def pass_over(self, record: Record, root: str) -> None:
        """Takes the id that `assign` would give, for a record that is not read."""
        if isinstance(record, Rejection):
            self._reject(record.id, record.reason)
        else:
            self._reserve(record, root)

    def _reserve(self, utterance: Utterance, root: str) -> str:
        key = _key(utterance.audio)
        if key not in self._by_audio:
            name = encodable(utterance.id or self._made_up(utterance.audio, root))
            while name in self._taken:
                name = f"{name}~{key.hex()[:8]}"
            self._taken.add(name)
            self._by_audio[key] = name
        return self._by_audio[key]

    def label(self, root: str) -> str:
        """A root's name, marked if an earlier corpus lies in another folder of that name."""
        name = uris.name(root)
        return (
            name
            if self._roots.setdefault(name, root) == root
            else f"{name}~{_digest(root).hex()[:8]}"
        )

    def _made_up(self, audio: AudioSource, root: str) -> str:
        name = audio.uri
        if name.startswith(root + "/"):
            name = self.label(root) + name.removeprefix(root)
        if audio.row is not None:
            name += f"#{audio.row}"
        return f"{name}@{audio.offset_seconds}" if audio.offset_seconds else name

    def _reject(self, name: str, reason: str) -> Rejection:
        name = encodable(name)
        self._rejected[name] += 1
        numbers = itertools.count(self._rejected[name])
        marked = (name if number == 1 else f"{name}~{number}" for number in numbers)
        unique = next(one for one in marked if one not in self._taken)
        self._taken.add(unique)
        return Rejection(unique, encodable(reason))
