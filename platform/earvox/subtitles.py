"""Steps as subtitles, timed by when the speech was spoken."""

import html
from collections.abc import Iterator
from datetime import timedelta
from itertools import count

import regex
import srt

from earvox.languages import UNSPACED
from earvox.records import Step
from earvox.text import units

LINE_CHARACTERS, UNSPACED_LINE_CHARACTERS = 42, 20
SHORTEST_SECONDS = 1.0  # of a segment's cues together
_SENTENCE_END = regex.compile(r"(?<=[.!?]) |(?<=[。！？])(?![\p{Pe}\p{Pf}])")
# SubRip has no escapes, and players read <i> and {\an8} as markup. These look the same.
_HARMLESS = str.maketrans("<>{}", "‹›｛｝")


class Cues:
    """Text is committed later than it was spoken, so a segment's text is spread over its speech."""

    def __init__(self, language: str) -> None:
        self._language, self._spaced = language, language not in UNSPACED
        self._width = LINE_CHARACTERS if self._spaced else UNSPACED_LINE_CHARACTERS
        self._steps: list[Step] = []
        self._numbers, self._shown_until = count(1), 0.0

    def add(self, step: Step) -> list[srt.Subtitle]:
        """The cues of the segment that this step ends, if it does."""
        if step.text or step.speech:
            self._steps.append(step)
        if not step.final:
            return []
        steps, self._steps = self._steps, []
        if not (texts := list(self._screens("".join(s.text for s in steps).strip()))):
            return []
        spans = [s.speech for s in steps if s.speech] or [(step.end_seconds,) * 2]
        start = max(spans[0][0], self._shown_until)
        pace = max(spans[-1][1] - start, SHORTEST_SECONDS) / sum(map(len, texts))
        cues = []
        for text in texts:
            end = start + pace * len(text)
            times = timedelta(seconds=start), timedelta(seconds=end)
            cues.append(srt.Subtitle(next(self._numbers), *times, text))
            start = end
        self._shown_until = start
        return cues

    def unwrapped(self, cue: srt.Subtitle) -> str:
        return str(cue.content).replace("\n", " " * self._spaced)

    def _screens(self, text: str) -> Iterator[str]:
        """One or two lines each. A sentence starts a screen, unless the one before was short."""
        start = 0
        for end in [*(found.end() for found in _SENTENCE_END.finditer(text)), None]:
            if end is None or end - start >= self._width // 2:
                lines = self._even_lines(text[start:end].strip())
                yield from ("\n".join(lines[at : at + 2]) for at in range(0, len(lines), 2))
                start = end or 0

    def _even_lines(self, text: str) -> list[str]:
        """As few as will hold it, and of like length, so that no word is left on its own."""
        pieces = units(text, self._language)
        fewest = len(_wrapped(pieces, self._width))
        widths = range(min(len(text) // max(1, fewest), self._width), self._width + 1)
        return next(lines for width in widths if len(lines := _wrapped(pieces, width)) == fewest)


def _wrapped(pieces: list[str], width: int) -> list[str]:
    """textwrap would part a letter from its marks."""
    lines: list[str] = []
    for piece in pieces:
        if lines and len(lines[-1]) + len(piece) <= width:
            lines[-1] += piece
        else:
            lines.append(piece.lstrip())
    return lines


def as_srt(cue: srt.Subtitle) -> str:
    return str(
        srt.Subtitle(cue.index, cue.start, cue.end, cue.content.translate(_HARMLESS)).to_srt()
    )


def as_vtt(cue: srt.Subtitle) -> str:
    start, end = (srt.timedelta_to_srt_timestamp(t).replace(",", ".") for t in (cue.start, cue.end))
    return f"{start} --> {end}\n{html.escape(cue.content, quote=False)}\n\n"
