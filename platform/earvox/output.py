"""Steps as text, JSON Lines or subtitles, written as they come."""

import html
import json
import textwrap
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from datetime import timedelta
from typing import TextIO

import srt

from earvox.languages import UNSPACED, language_code
from earvox.records import Step

LINE_CHARACTERS, UNSPACED_LINE_CHARACTERS = 42, 20
SHORTEST_CUE_SECONDS = 1.0


def write_steps(steps: Iterable[Step], form: str, language: str, out: TextIO) -> None:
    for piece in FORMATS[form](steps, language_code(language)):
        out.write(piece)
        out.flush()


def _text(steps: Iterable[Step], language: str) -> Iterator[str]:
    yield from (step.text for step in steps if step.text)
    yield "\n"


def _json_lines(steps: Iterable[Step], language: str) -> Iterator[str]:
    return (json.dumps(asdict(step), ensure_ascii=False) + "\n" for step in steps)


def _cues(steps: Iterable[Step], language: str) -> Iterator[srt.Subtitle]:
    """Each step's text, shown during the block at whose end it was committed."""
    width = UNSPACED_LINE_CHARACTERS if language in UNSPACED else LINE_CHARACTERS
    start, count = 0.0, 0
    for step in steps:
        end = step.end_seconds
        if step.text:
            count, end = count + 1, max(end, start + SHORTEST_CUE_SECONDS)
            lines = textwrap.fill(step.text.strip(), width, break_on_hyphens=False)
            yield srt.Subtitle(count, timedelta(seconds=start), timedelta(seconds=end), lines)
        start = max(start, end)


def _srt(steps: Iterable[Step], language: str) -> Iterator[str]:
    # SubRip has no escapes, and players read <i> and {\\an8} as markup. These look the same.
    harmless = str.maketrans("<>{}", "‹›｛｝")
    for cue in _cues(steps, language):
        cue.content = cue.content.translate(harmless)
        yield cue.to_srt()


def _vtt(steps: Iterable[Step], language: str) -> Iterator[str]:
    yield "WEBVTT\n\n"
    for cue in _cues(steps, language):
        start, end = (
            srt.timedelta_to_srt_timestamp(t).replace(",", ".") for t in (cue.start, cue.end)
        )
        yield f"{start} --> {end}\n{html.escape(cue.content, quote=False)}\n\n"


FORMATS = {"text": _text, "jsonl": _json_lines, "srt": _srt, "vtt": _vtt}
