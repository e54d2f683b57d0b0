"""The true token times of a miniature corpus."""

import json
import re
from collections.abc import Mapping, Sequence
from itertools import accumulate, pairwise
from pathlib import Path
from typing import Any

from earvox.languages import UNSPACED
from earvox.text import units


def phrases(manifest: Path) -> dict[str, list[dict[str, Any]]]:
    rows = map(json.loads, manifest.read_text(encoding="utf-8").splitlines())
    return {row["id"]: row["phrases"] for row in rows}


def said(text: str, language: str, spoken: Sequence[Mapping[str, Any]]) -> list[float | None]:
    """For each unit of the translation, when the phrase that it renders ended."""
    ends: list[float | None] = [None] * len(text)
    left = text.lower()
    for phrase in spoken:  # Within a clause they may be in any order, but clauses keep theirs.
        wording = phrase[language].lower()
        ending = "" if language in UNSPACED else r"\b"
        match = re.search(ending + re.escape(wording) + ending, left)
        assert match
        start, end = match.span()
        ends[start:end] = [phrase["end"]] * len(wording)
        left = left[:start] + "\0" * len(wording) + left[end:]
    cuts = pairwise(accumulate(map(len, units(text, language)), initial=0))
    return [max(filter(None, ends[start:end]), default=None) for start, end in cuts]
