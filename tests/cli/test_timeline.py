import io
import random
from collections import defaultdict

import pytest
from rich.cells import cell_len
from rich.console import Console

from earvox.cli.timeline import WAIT, draw
from earvox.records import AudioSource, Chain, Step, Trace, Utterance

UTTERANCE = Utterance("talk-1", AudioSource("/talk.wav"), transcript="We buy the boat.")
LONG_WORD = "Donaudampfschifffahrtsgesellschaftskapitän"


def steps(*texts):
    return tuple(Step(2.0 * number, text) for number, text in enumerate(texts, 1))


def render(traces, width=80):
    console = Console(file=io.StringIO(), width=width, color_system=None)
    console.print(draw(traces, width))
    return console.file.getvalue()


def grid(output):
    return [[cell.strip() for cell in row.split("│")] for row in output.split("\n") if "│" in row]


def read_rows(output):
    """Each label's text without spaces, read cell by cell from left to right."""
    texts = defaultdict(str)
    for band in output.split("\n\n"):
        rows, label = defaultdict(list), None
        for first, *cells in grid(band)[1:]:
            label = first or label
            rows[label].append(cells)
        for label, lines in rows.items():
            texts[label] += "".join("".join(cell) for cell in zip(*lines, strict=True))
    return {label: text.replace(" ", "") for label, text in texts.items()}


def test_a_row_per_trace_and_a_column_per_boundary():
    output = render(
        [
            Chain(UTTERANCE, "de", steps("Wir", "", " kaufen das Boot."), 0.0),
            Chain(UTTERANCE, "de", steps("Wir", " kaufen", " das Boot."), 0.2),
            Trace(UTTERANCE, "zh", steps("", "我们买", "船。")),
        ]
    )
    assert output.startswith(f"talk-1  6 s  ({WAIT} is a wait)\nWe buy the boat.\n")
    assert grid(output) == [
        ["", "2 s", "4 s", "6 s"],
        ["de δ=0", "Wir", WAIT, "kaufen das Boot."],
        ["de δ=0.2", "Wir", "kaufen", "das Boot."],
        ["zh", WAIT, "我们买", "船。"],
    ]


@pytest.mark.parametrize("width", [60, 61, 80, 200])
@pytest.mark.parametrize("boundaries", [1, 7, 150])
def test_all_text_fits_the_width_in_order(width, boundaries):
    rng = random.Random(boundaries)
    deltas = {
        "de": ["", "", " und", f" der {LONG_WORD}", " " + LONG_WORD * 3, " ein Wort" * 9],
        "zh": ["", "我", "今天老师将在花园里修理自行车，" * 3, "a冰箱 GPU 相机"],
        "ja": ["", "新しいコンピューターを修理しなければなりません。"],
    }
    traces = [
        Trace(UTTERANCE, language, steps(*rng.choices(texts, k=boundaries)))
        for language, texts in deltas.items()
    ]
    output = render(traces, width)
    assert max(map(cell_len, output.splitlines())) <= width
    assert read_rows(output) == {
        trace.target_language: "".join(step.text or WAIT for step in trace.steps).replace(" ", "")
        for trace in traces
    }


def test_a_long_word_stays_whole_where_it_fits():
    assert LONG_WORD in render([Trace(UTTERANCE, "de", steps("Der", f" alte {LONG_WORD}"))], 60)


def test_traces_with_other_boundaries_share_one_time_axis():
    live = Trace(UTTERANCE, "de", (Step(2.0, "Wir"), Step(4.0, ""), Step(4.0, " kaufen.")))
    merged = Trace(UTTERANCE, "fr", (Step(4.0, "Nous achetons."),))
    assert grid(render([live, merged])) == [
        ["", "2 s", "4 s", "4 s"],
        ["de", "Wir", WAIT, "kaufen."],
        ["fr", "", "Nous achetons.", ""],
    ]


@pytest.mark.parametrize(
    ("text", "shown"),
    [
        ("[red]a[/b]:smile:", "[red]a[/b]:smile:"),
        ("\x1b[2Ja\x9b\x07", r"\x1b[2Ja\x9b\x07"),
        ("a\r\nb\u202e\udc80", r"a\r\nb\u202e\udc80"),
    ],
)
def test_ids_transcripts_and_text_stay_text(text, shown):
    utterance = Utterance(text, AudioSource("/talk.wav"), transcript=text)
    output = render([Trace(utterance, "de", steps(text))])
    assert output.count(shown) == 3
    assert output.replace("\n", "").isprintable()


def test_a_long_id_is_folded_and_no_transcript_takes_no_line():
    utterance = Utterance("x" * 150, AudioSource("/talk.wav"))
    lines = render([Trace(utterance, "de", steps("Ja."))], 60).splitlines()
    assert "".join(lines[:3]).startswith("x" * 150)
    assert "│ 2 s" in lines[3]
