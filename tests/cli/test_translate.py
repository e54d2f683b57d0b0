import io
import json
import subprocess

import pytest
import soundfile
import srt

from earvox.output import write_steps
from earvox.records import Step
from support import EARVOX, refusal, speeches, translator_on, whole


def test_a_pipe_gets_text_before_it_ends(transformers_engine):
    (speech,) = speeches(1, seed=60, clauses=3)
    soundfile.write(wav := io.BytesIO(), speech.samples, 16_000, format="WAV", subtype="FLOAT")
    data, command = (
        wav.getvalue(),
        ["translate", "-", "--model", "miniature", "--to", "zh", "--format", "jsonl"],
    )
    with subprocess.Popen(
        [*EARVOX, *command], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdin.write(data[: 5 * 64_000])
        process.stdin.flush()
        lines = [process.stdout.readline() for _ in range(2)]
        lines += process.communicate(data[5 * 64_000 :], timeout=120)[0].splitlines()
    assert process.returncode == 0
    steps = [Step(**json.loads(line)) for line in lines]
    assert steps == whole(translator_on(transformers_engine), speech.samples, "zh", vad=True)
    assert steps[1].text


@pytest.mark.parametrize(
    ("file", "options", "cause"),
    [
        ("gone.wav", [], "cannot read"),
        ("text.wav", [], "unreadable"),
        ("empty.wav", [], "empty"),
        ("good.wav", ["--to", "ko"], "Korean"),
        ("good.wav", ["--policy", "wait-k", "--value", "0"], "whole number"),
        ("good.wav", ["--adapter", "nowhere"], "no adapter"),
    ],
)
def test_mistakes_get_one_line(tmp_path, capsys, file, options, cause):
    (tmp_path / "text.wav").write_text("not audio")
    soundfile.write(tmp_path / "empty.wav", [], 16_000)
    soundfile.write(tmp_path / "good.wav", [0.0] * 9000, 16_000)
    assert cause in refusal(
        capsys, "translate", tmp_path / file, "--model", "miniature", "--to", "de", *options
    )


def written(form, long="Wort " * 20 + "ende. Und noch ein Satz.", language="de"):
    steps = [
        Step(2, ""),
        Step(4, "", (3, 4)),
        Step(5.5, "a <i>b</i> --> c", (4, 5), final=True),
        Step(40, ""),
        Step(42, "", (41, 42)),
        Step(50, f" {long}", (42, 49), final=True),
    ]
    write_steps(steps, form, language, out := io.StringIO())
    return out.getvalue()


def test_text_is_the_joined_steps():
    assert written("text", "ja") == "a <i>b</i> --> c ja\n"


def test_subtitles_follow_the_speech_and_are_readable_and_free_of_markup():
    first, *rest = srt.parse(written("srt"))
    times = [t.total_seconds() for t in (first.start, first.end, rest[0].start, rest[-1].end)]
    assert times == [3, 5, 41, 49] and "<" not in first.content
    assert [len(cue.content.splitlines()) for cue in rest] == [2, 1, 1]
    assert all(30 < len(line) <= 42 for cue in rest[:2] for line in cue.content.splitlines())
    assert rest[-1].content == "Und noch ein Satz."
    assert written("vtt").startswith(
        "WEBVTT\n\n00:00:03.000 --> 00:00:05.000\na &lt;i&gt;b&lt;/i&gt; --&gt; c\n\n"
    )


def test_subtitles_without_spaces_have_short_lines():
    _, *cues = srt.parse(written("srt", "好" * 49 + "。", "zh"))
    assert [len(line) for cue in cues for line in cue.content.splitlines()] == [17, 17, 16]
    _, *cues = srt.parse(written("srt", "ที่นี่" * 12, "th"))
    assert all(line[0] in "ทน" for cue in cues for line in cue.content.splitlines())
