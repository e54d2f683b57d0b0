"""Which utterances are withheld from training, to select a checkpoint on."""

import hashlib
from collections.abc import Collection, Iterable

SHARE = 1 / 50
# A small corpus withholds more: this many utterances, but no more than this share.
SMALL_COUNT, SMALL_SHARE = 64, 1 / 10
MAX_SELECTED = 400


def _draw(name: str) -> float:
    return int.from_bytes(hashlib.sha256(name.encode()).digest()[:8]) / 2**64


def shuffled(ids: Iterable[str]) -> list[str]:
    return sorted(ids, key=_draw)


def withheld(ids: Collection[str]) -> list[str]:
    """At least one, in an order of their own.

    The share never rises as a corpus grows, so what was trained on is not withheld later.
    """
    share = max(SHARE, min(SMALL_SHARE, SMALL_COUNT / len(ids)))
    return shuffled(name for name in ids if _draw(name) < share) or [min(ids, key=_draw)]
