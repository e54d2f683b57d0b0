"""Telling whether two utterances are one recording, so that no test is of what was trained on."""

import hashlib
from collections.abc import Iterable

from more_itertools import chunked

from earvox import storage
from earvox.records import AudioSource, Utterance

SAMPLE_BYTES = 2**15


def identities(utterances: Iterable[Utterance]) -> dict[str, str]:
    """Each one's `audio_identity`, by id."""
    found: dict[str, str] = {}
    for some in chunked(utterances, 1024):
        own = storage.overlapped(audio_identity, [u.audio for u in some])
        found.update(zip((u.id for u in some), own, strict=True))
    return found


def audio_identity(source: AudioSource) -> str:
    """Equal for one recording under any id, name or folder, from a sample of its file's bytes."""
    try:
        with storage.open_file(source.uri) as file:
            size = file.size()
            sample = file.read_at(SAMPLE_BYTES, max(0, size - SAMPLE_BYTES) // 2)
    except (PermissionError, IsADirectoryError, FileNotFoundError):
        return ""  # It will be rejected when it is decoded.
    place = f"{size} {source.offset_seconds:.2f} {source.row} {source.channel}"
    return hashlib.blake2b(place.encode() + sample, digest_size=10).hexdigest()
