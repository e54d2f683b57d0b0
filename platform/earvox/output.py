"""Steps as text, JSON Lines or subtitles, written as they come."""

import json
from collections.abc import Callable, Iterable
from typing import NamedTuple, TextIO

from earvox.languages import language_code
from earvox.records import Step
from earvox.subtitles import Cues, as_srt, as_vtt


class Writer(NamedTuple):
    """For one stream, whose last step has to be final."""

    piece: Callable[[Step], str]
    head: str = ""
    foot: str = ""


def writer(form: str, language: str) -> Writer:
    cues = Cues(language_code(language))
    return {
        "text": Writer(lambda step: step.text, foot="\n"),
        "jsonl": Writer(_json_line),
        "srt": Writer(lambda step: "".join(map(as_srt, cues.add(step)))),
        "vtt": Writer(lambda step: "".join(map(as_vtt, cues.add(step))), head="WEBVTT\n\n"),
    }[form]


def _json_line(step: Step) -> str:
    fields = {"end_seconds": step.end_seconds, "text": step.text}
    return json.dumps(fields, ensure_ascii=False) + "\n"


def write_steps(steps: Iterable[Step], form: str, language: str, out: TextIO) -> None:
    piece, head, foot = writer(form, language)
    out.write(head)
    for step in steps:
        out.write(piece(step))
        out.flush()
    out.write(foot)
