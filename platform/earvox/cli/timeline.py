"""One utterance's traces in the terminal: a column per boundary and a row per trace."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import regex
from rich import box
from rich.cells import cell_len
from rich.console import Group, RenderableType
from rich.constrain import Constrain
from rich.table import Table
from rich.text import Text

from earvox.records import BASE, Chain, Rollout, Trace

WAIT = "·"
_RULE_WIDTH = 3  # a vertical line and the space on both sides
_WRAP_WIDTHS = (40, 28, 20, 16, 12)  # cells wrap at the widest of these that costs no extra band
# What would drive the terminal, break a line, reorder text or fail to encode.
_UNPRINTABLE = regex.compile(r"[\p{Cc}\p{Cs}\p{Zl}\p{Zp}\p{Bidi_Control}]")
# A stretch that should stay on one line. Chinese and Japanese may break anywhere.
_WORD = regex.compile(r"[^ \p{Han}\p{Hiragana}\p{Katakana}]+")


@dataclass(frozen=True, slots=True)
class _Column:
    header: str
    cells: list[Text]
    width: int


def draw(traces: Sequence[Trace], width: int) -> RenderableType:
    """Draw one or more traces of the same utterance, in bands that fit `width` terminal cells."""
    names = [Text(escaped(label(trace)), "cyan") for trace in traces]
    labels = _column("", names, width, width // 3)
    room = width - labels.width
    parts: list[RenderableType] = [*_heading(traces)]
    layouts = (_boundaries(traces, wrap, room - _RULE_WIDTH) for wrap in _WRAP_WIDTHS)
    for band in min((list(_bands(columns, room)) for columns in layouts), key=len):
        parts += [_table([labels, *band]), Text()]
    return Constrain(Group(*parts), width)


def label(trace: Trace) -> str:
    """What tells a row from the others."""
    if isinstance(trace, Chain):
        return f"{trace.target_language} δ={trace.margin:g}"
    if isinstance(trace, Rollout):
        point = trace.point
        adapter = "" if point.adapter == BASE else "/".join(point.adapter.split("/")[-2:])
        value = "" if point.value is None else f"{point.value:g}"
        parts = trace.target_language, escaped(adapter), point.protocol, point.policy, value
        return " ".join(filter(None, parts))
    return trace.target_language


def escaped(text: str) -> str:
    """`text` with its control characters spelled out, as in a Python string."""
    return _UNPRINTABLE.sub(lambda match: ascii(match.group())[1:-1], text)


def _heading(traces: Sequence[Trace]) -> Iterator[Text]:
    utterance, seconds = traces[0].utterance, max(trace.duration_seconds for trace in traces)
    facts = f"  {_time(seconds)}  ({WAIT} is a wait)"
    yield Text.assemble((escaped(utterance.id), "bold"), (facts, "dim"), overflow="fold")
    if utterance.transcript:
        yield Text(escaped(utterance.transcript), "italic", overflow="fold")


def _time(seconds: float) -> str:
    return f"{round(seconds, 2):g} s"


def _boundaries(traces: Sequence[Trace], wrap_width: int, most_width: int) -> Iterator[_Column]:
    rows = [dict(_cells(trace)) for trace in traces]
    for boundary in sorted({boundary for row in rows for boundary in row}):
        cells = [row.get(boundary, Text()) for row in rows]
        yield _column(_time(boundary[0]), cells, wrap_width, most_width)


def _cells(trace: Trace) -> Iterator[tuple[tuple[float, int], Text]]:
    """Keyed by time and count, as a final step may fall at the time of the step before it."""
    seen: Counter[float] = Counter()
    for step in trace.steps:
        seen[step.end_seconds] += 1
        text = escaped(step.text).strip()
        yield (step.end_seconds, seen[step.end_seconds]), Text(text) if text else Text(WAIT, "dim")


def _column(header: str, cells: list[Text], wrap_width: int, most_width: int) -> _Column:
    """A column grows past `wrap_width` only to keep a word whole."""
    words = [cell_len(word) for cell in cells for word in _WORD.findall(cell.plain)]
    texts = [min(cell.cell_len, wrap_width) for cell in cells]
    return _Column(header, cells, min(max(len(header), *words, *texts), most_width))


def _bands(columns: Iterator[_Column], room: int) -> Iterator[list[_Column]]:
    band: list[_Column] = []
    for column in columns:
        if band and sum(_RULE_WIDTH + each.width for each in (*band, column)) > room:
            yield band
            band = []
        band.append(column)
    yield band


def _table(columns: list[_Column]) -> Table:
    table = Table(box=box.MINIMAL, show_edge=False, pad_edge=False, header_style="dim")
    for column in columns:
        table.add_column(column.header, width=column.width, overflow="fold")
    for row in zip(*(column.cells for column in columns), strict=True):
        table.add_row(*row)
    return table
