"""Units of text: words, or characters in scripts written without spaces."""

from collections.abc import Sequence
from itertools import takewhile

import regex

from earvox.languages import UNSPACED

_WORD = regex.compile(r" ?[^ ]+")
# A character is a grapheme cluster, so that a Thai vowel mark stays with its consonant.
_CHARACTER = regex.compile(r" ?\X")


def normalize(text: str) -> str:
    """Trim `text` and collapse its inner whitespace."""
    return " ".join(text.split())


def units(text: str, language: str) -> list[str]:
    """The units of normalized text. Each keeps the space before it, so joining gives `text`."""
    return (_CHARACTER if language in UNSPACED else _WORD).findall(text)


def token_limit(seconds: float) -> int:
    """More tokens than a translation of this much speech needs, also in scripts cut into bytes."""
    return 32 + round(20 * seconds)


def shared_length(*texts: Sequence[str]) -> int:
    """How many units these texts have in common at their start."""
    columns = zip(*texts, strict=False)
    return sum(1 for _ in takewhile(lambda column: len(set(column)) == 1, columns))
