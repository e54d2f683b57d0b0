"""From the times of a transcript's words to those of its translation's units."""

from collections.abc import Sequence

import numpy as np

# A word this short is mostly an article or a preposition, whose form depends on the next word.
SHORT_LETTERS = 4
DIAGONAL = 0.3  # cosine similarity that is lost from one end of a text to the other


def carried(
    similarity: np.ndarray, ends: Sequence[float], units: Sequence[str], spaced: bool
) -> list[float | None]:
    """When the source of each unit had been said, or None if it has no sure one.

    `similarity` is (source words, units). A link holds where each is the other's best match, and
    among near-equal matches the best is the one nearest to the diagonal.
    """
    words, count = similarity.shape
    apart = np.abs((np.arange(words)[:, None] + 0.5) / words - (np.arange(count) + 0.5) / count)
    scores = similarity - DIAGONAL * apart
    sources, targets = scores.argmax(0), scores.argmax(1)
    said: list[float | None] = [None] * count
    for index, (unit, source) in enumerate(zip(units, sources, strict=True)):
        if targets[source] == index and not (spaced and _is_short(unit)):
            while source + 1 < words and targets[source + 1] == index:  # as for a compound
                source += 1
            said[index] = ends[source]
    return said


def _is_short(unit: str) -> bool:
    word = unit.strip()
    return len(word) <= SHORT_LETTERS and word.isascii() and word.isalpha()
