"""Take chat invitations off the end of an anchor, and quarantine anchors unfit for training.

Removing real speech is worse than leaving an invitation in, so a near miss is kept and doubted.
"""

import tomllib
from dataclasses import dataclass
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np
import regex

from earvox.text import units

_MOST_CLAUSES = 6  # in one invitation
_LONGEST_LOOP_BYTES = 600  # of the phrase that repeats
# Punctuation with the quotes and emoji that trail it, or a space in an unspaced script.
_BREAK = regex.compile(
    r"[,;.!?…—~，；。！？、～”](?: ?[^\w \p{Ps}\p{Pi}]|[“‘«](?= |$))*+"
    r"|(?<=[\p{Han}\p{Hiragana}])(?= [\p{Han}\p{Hiragana}])"
)
_FULL_STOP = regex.compile(r"[.!?…~。！？～”]")
_QUOTE = regex.compile(r'["“”„«»「」『』]')
_WORDS = regex.compile(r"[\p{L}\p{N}](?:.*[\p{L}\p{N}])?")
_WHOLE_CLAUSE_CUES = {"outright", "aside", "opener"}
_COMBINATION = {"conditional", "topic", "invitation"}


@dataclass(frozen=True, slots=True)
class Cleaning:
    text: str  # a prefix of the anchor, in whole units
    removed: str  # the rest of the anchor, with the space before it
    quarantine: str | None  # why the anchor must not be trained on
    doubt: str | None  # why a person should look at it


@dataclass(frozen=True, slots=True)
class _Clause:
    text: str
    cues: frozenset[str]
    sentence_cues: frozenset[str]  # of its sentence, up to and including this clause
    can_open: bool  # it starts with a conditional or an invitation, so no speech precedes them
    ends_sentence: bool


def clean(anchor: str, language: str, *, finished: bool) -> Cleaning:
    """Clean normalized text. `finished` is False when decoding stopped at the token limit."""
    clauses, doubt = _clauses(anchor, language), None
    while cut := _last_invitation(clauses):
        start, risk = cut
        doubt = doubt or risk
        del clauses[start:]
    if clauses and not clauses[-1].ends_sentence and _joined(clauses) != anchor:
        doubt = doubt or "cut inside a sentence"
    if any(_is_near_miss(clause) for clause in clauses):
        doubt = doubt or "kept text that resembles an invitation"
    text = _joined(clauses)
    return Cleaning(text, anchor[len(text) :], _quarantine(anchor, text, finished), doubt)


def _last_invitation(clauses: list[_Clause]) -> tuple[int, str | None] | None:
    """The clause at which a closing invitation starts, and any risk in removing it."""
    end = len(clauses)
    while end > max(0, len(clauses) - _MOST_CLAUSES) and "aside" in clauses[end - 1].cues:
        end -= 1
    for start in reversed(range(max(0, end - _MOST_CLAUSES), end)):
        offer = clauses[start:end]
        if not offer[0].cues or (len(offer) > 1 and offer[0].ends_sentence):
            return None
        if _is_combination(offer):
            return _cut(clauses, start, None)
        if _is_outright(offer):
            return _cut(clauses, start, "removed words that a speaker could have said")
    return None


def _is_combination(offer: list[_Clause]) -> bool:
    return (
        offer[0].can_open
        and any({"conditional", "topic"} <= clause.cues for clause in offer)
        and any("invitation" in clause.cues for clause in offer)
    )


def _is_outright(offer: list[_Clause]) -> bool:
    """An outright invitation counts alone or after a vague "if", but not after a speaker's."""
    if "outright" not in offer[-1].cues:
        return False
    if len(offer) == 1:
        return "conditional" not in offer[0].sentence_cues
    return offer[0].can_open and {"conditional", "vague"} <= offer[0].cues


def _cut(clauses: list[_Clause], start: int, risk: str | None) -> tuple[int, str | None] | None:
    """Spare quoted and reported speech, and take a "by the way" along with its invitation."""
    joined_on = start > 0 and not clauses[start - 1].ends_sentence
    before = clauses[start - 1].cues if joined_on else frozenset()
    if "attribution" in before or _QUOTE.search(_joined(clauses[start:])):
        return None
    return (start - 1 if "opener" in before else start), risk


def _is_near_miss(clause: _Clause) -> bool:
    return "outright" in clause.cues or len(clause.sentence_cues & _COMBINATION) > 1


def _joined(clauses: list[_Clause]) -> str:
    return "".join(clause.text for clause in clauses)


def _clauses(anchor: str, language: str) -> list[_Clause]:
    unit_ends = set(accumulate(map(len, units(anchor, language))))
    marks = {m.end(): m.group() for m in _BREAK.finditer(anchor) if m.end() in unit_ends}
    clauses, so_far = [], frozenset[str]()
    for start, end in pairwise(sorted({0, *marks, len(anchor)})):
        words = "".join(_WORDS.findall(anchor[start:end]))
        cues, stops = _cues(words, language), bool(_FULL_STOP.search(marks.get(end, "")))
        so_far |= cues
        clauses.append(_Clause(anchor[start:end], cues, so_far, _can_open(words, language), stops))
        so_far = frozenset() if stops else so_far
    return clauses


def _cues(words: str, language: str) -> frozenset[str]:
    return frozenset(
        kind
        for kind, pattern in _patterns(language).items()
        if (pattern.fullmatch if kind in _WHOLE_CLAUSE_CUES else pattern.search)(words)
    )


def _can_open(words: str, language: str) -> bool:
    patterns = _patterns(language)
    return any(patterns[kind].match(words) for kind in {"conditional", "invitation"} & {*patterns})


@cache
def _patterns(language: str) -> dict[str, regex.Pattern[str]]:
    table = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
    return {
        kind: regex.compile("|".join(f"(?:{cue})" for cue in cues), regex.IGNORECASE)
        for kind, cues in table.get(language, {}).items()
    }


def _quarantine(anchor: str, text: str, finished: bool) -> str | None:
    if _loops(anchor):
        return "loops"
    if not finished:
        return "hit the token limit"
    if "\ufffd" in anchor:
        return "holds U+FFFD"
    if not _WORDS.search(text):
        return "empty" if text == anchor else "empty after cleaning"
    return None


def _loops(anchor: str) -> bool:
    """Whether a phrase repeats back to back for longer than speakers keep it up."""
    # UTF-8 bytes measure the amount of speech about equally in Latin and CJK scripts.
    data = np.frombuffer(f"{anchor} ".encode(errors="replace"), np.uint8)
    for period in range(1, min(len(data) // 3, _LONGEST_LOOP_BYTES) + 1):
        span = min(max(5 * period, 80), max(3 * period, 240))
        if b"\1" * (span - period) in (data[period:] == data[:-period]).tobytes():
            return True
    return False
