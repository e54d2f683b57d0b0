"""Latency of one utterance, by the formulas and unit rules of SimulEval and OmniSTEval.

Every measure takes each unit's delay in seconds (at least one, in order), the length of the source
in seconds and the length of the reference in units. Where it is undefined it gives None.
"""

import math
from bisect import bisect_left
from collections.abc import Sequence
from itertools import accumulate, groupby

from earvox.languages import UNSPACED
from earvox.records import Trace

MEASURES = ("al", "laal", "dal", "ap", "atd", "yaal")
PIECE_SECONDS = 0.3  # what ATD takes for one word of speech


def _lag(delays: Sequence[float], count: int, unit_seconds: float) -> float:
    """How far the first `count` units are behind a writer who takes `unit_seconds` for each."""
    counted = delays[:count]
    return sum(counted) / len(counted) - (len(counted) - 1) / 2 * unit_seconds


def al(delays: Sequence[float], source_seconds: float, reference_length: int) -> float:
    """Average Lagging, up to and including the first unit written once the source has ended."""
    return _lag(delays, bisect_left(delays, source_seconds) + 1, source_seconds / reference_length)


def laal(delays: Sequence[float], source_seconds: float, reference_length: int) -> float:
    """Length-Adaptive Average Lagging: AL that gives nothing for writing too much."""
    return al(delays, source_seconds, max(len(delays), reference_length))


def yaal(
    delays: Sequence[float], source_seconds: float, reference_length: int, end: float | None = None
) -> float | None:
    """Yet Another Average Lagging: LAAL of the units written strictly before the source ends.

    For a sentence of a talk, `end` is the talk's.
    """
    count = bisect_left(delays, source_seconds if end is None else end)
    pace = source_seconds / max(len(delays), reference_length)
    return _lag(delays, count, pace) if count else None


def dal(delays: Sequence[float], source_seconds: float, reference_length: int) -> float:
    """Differentiable Average Lagging: lag is never made up again. The reference plays no part."""
    pace = source_seconds / len(delays)
    return sum(accumulate([d - i * pace for i, d in enumerate(delays)], max)) / len(delays)


def ap(delays: Sequence[float], source_seconds: float, reference_length: int) -> float | None:
    """Average Proportion. An output longer than the reference can take it above 1."""
    return sum(delays) / (source_seconds * reference_length) if source_seconds > 0 else None


def atd(
    delays: Sequence[float],
    source_seconds: float,
    reference_length: int,
    shown: Sequence[float] | None = None,
) -> float:
    """Average Token Delay: from the end of a piece of speech to the unit that is paired with it.

    `shown`, when each unit reached the listener, makes it computation-aware. The pairs stay.
    """
    ends, start, written, paired = [0.0], 0.0, 0, 0.0
    for delay, chunk in groupby(delays):
        first, count = min(written, len(ends) - 1) + 1, len(list(chunk))
        # Rounded, or 0.9 s would be three pieces and a sliver.
        if (pieces := math.ceil(round((delay - start) / PIECE_SECONDS, 9))) > 0:
            ends += [start + PIECE_SECONDS * n for n in range(1, pieces)] + [delay]
        own = ends[first : first + count]
        paired += sum(own) + (count - len(own)) * ends[-1]
        start, written = max(start, delay), written + count
    return (sum(shown or delays) - paired) / len(delays)


def unit_name(language: str) -> str:
    return "char" if language in UNSPACED else "word"


def latency_units(text: str, language: str) -> list[str]:
    """Words, or code points other than spaces. `text.units` keeps combining marks attached."""
    return list(text.replace(" ", "")) if language in UNSPACED else text.split()


def reference_length(text: str, language: str) -> int:
    """Unlike in an output, inner spaces count as characters and a doubled one as a word."""
    return max(1, len(text.strip() if language in UNSPACED else text.split(" ")))


def step_times(
    trace: Trace, speech_start_seconds: float = 0.0, compute_seconds: Sequence[float] | None = None
) -> list[float]:
    """When each step's text appears, from the start of speech; zero if that is earlier.

    With `compute_seconds` these are the times that a live listener sees: a step starts once its
    audio has arrived and the step before it has finished.
    """
    times = [step.end_seconds for step in trace.steps]
    if compute_seconds is not None:
        finish = 0.0
        times = [finish := max(t, finish) + c for t, c in zip(times, compute_seconds, strict=True)]
    return [max(0.0, time - speech_start_seconds) for time in times]


def emissions(
    trace: Trace, speech_start_seconds: float = 0.0, compute_seconds: Sequence[float] | None = None
) -> list[float]:
    """The delay of each unit; none for an empty output. The arguments are `step_times`'s."""
    delays: list[float] = []
    times = step_times(trace, speech_start_seconds, compute_seconds)
    for step, time in zip(trace.steps, times, strict=True):
        if step.text:
            delays += [time] * len(latency_units(step.text, trace.target_language))
    return delays


def latencies(
    trace: Trace,
    reference: str | None,
    speech_start_seconds: float = 0.0,
    compute_seconds: Sequence[float] | None = None,
) -> dict[str, float | None]:
    """All of MEASURES, computation-aware if `compute_seconds` is given.

    An empty output counts as the whole reference written at the end of the source. With no
    reference, the output's length is used.
    """
    source = max(0.0, trace.duration_seconds - speech_start_seconds)
    heard = emissions(trace, speech_start_seconds)
    length = reference_length(reference, trace.target_language) if reference else len(heard) or 1
    if not heard:
        heard = [source] * length
        shown = step_times(trace, speech_start_seconds, compute_seconds)[-1:] * length
    elif compute_seconds is None:
        shown = heard
    else:
        shown = emissions(trace, speech_start_seconds, compute_seconds)
    return measures(heard, shown, source, length)


def measures(
    heard: Sequence[float], shown: Sequence[float], source: float, length: int
) -> dict[str, float | None]:
    return {
        "al": al(shown, source, length),
        "laal": laal(shown, source, length),
        "dal": dal(shown, source, length),
        "ap": ap(shown, source, length),
        "atd": atd(heard, source, length, shown),
        "yaal": yaal(shown, source, length),
    }
