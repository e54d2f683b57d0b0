"""A talk's translation, shared out among its reference sentences by OmniSTEval's aligner."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain, takewhile

from omnisteval.alignment import Word, align_sequences, process_alignment
from omnisteval.tokenization import tokenize_words

from earvox.languages import UNSPACED
from earvox.metrics import latency
from earvox.records import Rollout

MEASURES = ("long_yaal", "stream_laal")
# The aligner's time and memory are quadratic, so it takes this many reference tokens at a time,
# with the output up to this long after them, and the first half of each result is kept.
WINDOW_TOKENS, LATEST_SECONDS = 400, 35


@dataclass(frozen=True)
class Sentence:
    id: str
    transcript: str | None
    reference: str
    language: str
    units: list[str]
    heard: list[float]  # each unit's delay, from the start of the sentence
    shown: list[float]  # the same with computation
    seconds: float
    seconds_left: float  # to the end of the talk's last sentence

    @property
    def text(self) -> str:
        return ("" if self.language in UNSPACED else " ").join(self.units)

    def latencies(self, *, aware: bool) -> dict[str, float | None]:
        length = max(1, len(latency.latency_units(self.reference, self.language)))
        at_end = [self.seconds] * length
        shown = (self.shown if aware else self.heard) or at_end
        found = latency.measures(self.heard or at_end, shown, self.seconds, length)
        if not self.units:
            return found | dict.fromkeys(MEASURES)
        long_yaal = latency.yaal(shown, self.seconds, length, self.seconds_left)
        return found | {"long_yaal": long_yaal, "stream_laal": found["laal"]}


def has_sentences(rollout: Rollout) -> bool:
    talk = rollout.utterance
    return bool(talk.segments) and rollout.target_language in talk.references


def sentences(rollout: Rollout) -> Iterator[Sentence]:
    talk, language, start = rollout.utterance, rollout.target_language, rollout.speech_start_seconds
    references = talk.references[language].split("\n")
    transcripts = talk.transcript.split("\n") if talk.transcript else [""] * len(references)
    units = latency.latency_units(rollout.text, language)
    heard = latency.emissions(rollout, start)
    shown = latency.emissions(rollout, start, rollout.compute_seconds)
    ends = [offset + duration for offset, duration in talk.segments]
    owners, first = _owners(references, ends, units, heard, language), 0
    for index, (offset, duration) in enumerate(talk.segments):
        own = slice(first, first := bisect_right(owners, index))
        yield Sentence(
            f"{talk.id}#{index + 1:05d}",
            transcripts[index] or None,
            references[index],
            language,
            units[own],
            [delay - offset for delay in heard[own]],
            [delay - offset for delay in shown[own]],
            duration,
            ends[-1] - offset,
        )


def _owners(
    references: Sequence[str],
    ends: Sequence[float],
    units: Sequence[str],
    delays: Sequence[float],
    language: str,
) -> list[int]:
    """The sentence that each unit belongs to."""
    wanted, written = _tokens(references, units, language)
    counts = [0, *accumulate(map(len, wanted))]
    owners: list[int] = []
    first = 0
    while first < len(wanted):
        last = max(first + 2, bisect_right(counts, counts[first] + WINDOW_TOKENS))
        if last >= len(wanted):
            return owners + _align(wanted[first:], written[len(owners) :], language)
        until = bisect_right(delays, ends[last - 1] + LATEST_SECONDS)
        found = _align(wanted[first:last], written[len(owners) : until], language)
        first = (first + last) // 2
        owners += takewhile(first.__gt__, found)
    return owners


def _tokens(
    references: Sequence[str], units: Sequence[str], language: str
) -> tuple[list[list[Word]], list[list[Word]]]:
    """The tokens of each reference, and those of each unit."""
    words = [
        [Word(unit, index) for unit in latency.latency_units(text, language)]
        for index, text in enumerate(references)
    ]
    moses = None if language in UNSPACED else language
    tokens = tokenize_words([*words, *([Word(unit)] for unit in units)], moses)
    wanted = [own or [Word("", index)] for index, own in enumerate(tokens[: len(words)])]
    return wanted, tokens[len(words) :]


def _align(wanted: list[list[Word]], written: list[list[Word]], language: str) -> list[int]:
    by_character = language in UNSPACED
    ours = [[replace(token) for token in unit] for unit in written]  # The aligner marks them.
    pairs = align_sequences([*chain(*wanted)], [*chain(*ours)], by_character)
    process_alignment(*pairs, by_character)
    # A unit that it gives to no sentence goes with the one before.
    marks = (next((token.seq_id or 0 for token in unit), 0) for unit in ours)
    return list(accumulate(marks, max, initial=wanted[0][0].seq_id))[1:]
