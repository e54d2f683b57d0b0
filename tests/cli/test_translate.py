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
    assert steps == whole(translator_on(transformers_engine), speech.samples, "zh")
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


def written(form):
    steps = [
        Step(2, ""),
        Step(4, "a <i>b</i> --> c"),
        Step(6, " " + "Wort " * 11 + "ende"),
        Step(6, " ja"),
    ]
    write_steps(steps, form, "de", out := io.StringIO())
    return out.getvalue()


def test_text_is_the_joined_steps():
    assert written("text") == "a <i>b</i> --> c " + "Wort " * 11 + "ende ja\n"


def test_subtitles_are_timed_wrapped_and_free_of_markup():
    cues = list(srt.parse(written("srt")))
    assert [(c.start.total_seconds(), c.end.total_seconds()) for c in cues] == [
        (2, 4),
        (4, 6),
        (6, 7),
    ]
    assert "<" not in cues[0].content and max(map(len, cues[1].content.splitlines())) <= 42
    assert written("vtt").startswith(
        "WEBVTT\n\n00:00:02.000 --> 00:00:04.000\na &lt;i&gt;b&lt;/i&gt; --&gt; c\n\n"
    )
