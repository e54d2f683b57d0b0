"""The session loop and the policies, on a scripted engine."""

import math

import numpy as np
import pytest

from earvox.audio import RATE
from earvox.decoding.batching import decide
from earvox.decoding.boundaries import Cutter, boundaries
from earvox.decoding.calibration import calibrate
from earvox.decoding.session import Session, Setup
from earvox.errors import UserError
from earvox.policies import make_policy
from earvox.prompts import Pair
from earvox.records import OperatingPoint
from scripted import CLOSE, ScriptedEngine, following
from support import tasks

WORDS = [f" w{n}" for n in range(30)]


def session(engine, policy, value=None, to="de", seconds=5.0, **options):
    point = OperatingPoint("base", "single-turn", policy, make_policy(policy, value).value)
    opened = Session(engine.prompter, Setup(Pair("en", to), point, **options))
    opened.pending.extend(boundaries(np.zeros(round(seconds * RATE), np.float32), 2.0))
    return opened


def run(engine, *sessions):
    rounds = list(decide(engine, sessions))
    return [[r.steps[s].text for r in rounds if s in r.steps] for s in sessions]


def texts(engine, *arguments, **options):
    return run(engine, session(engine, *arguments, **options))[0]


def margin(token, value):
    return {token: 1 / (1 + math.exp(-value)), CLOSE: 1 / (1 + math.exp(value))}


def test_confidence_writes_while_the_margin_holds():
    line = [margin(" a", 5), margin(" b", 1.5), margin(" c", -1.5), margin(" d", -3)]
    engine = following({1: line, 2: [" a", " b", " c", " d"]})
    found = [texts(engine, "confidence", value, seconds=3) for value in (6, 2, 0, -2, -4)]
    assert [first for first, _ in found] == ["", "a", "a b", "a b c", "a b c d"]
    assert {"".join(steps) for steps in found} == {"a b c d"}


@pytest.mark.parametrize(
    ("stop", "committed"),
    [(margin("tür", 1), "Das"), (margin(" ist", 1), "Das Haus"), (margin("tür", -1), "Das Haus")],
)
def test_the_last_word_stands_only_if_it_is_finished(stop, committed):
    engine = following({1: ["Das", " Haus", stop], 2: ["Das", " Haus", " brennt"]})
    first, _ = texts(engine, "confidence", 2, seconds=3)
    assert first == committed
    assert len(engine.proposals[-1].prompt) == 3 + len(
        committed.split()
    )  # The rest left the cache.


def test_a_committed_word_never_grows():
    engine = following({1: ["Haus"], 2: ["Haus", "tür"]})
    assert texts(engine, "confidence", seconds=3) == ["Haus", " tür"]


@pytest.mark.parametrize("third_byte", [margin(b"\xbd", 1), margin(b"\xbd", -1)])
def test_a_character_split_over_tokens_is_never_cut(third_byte):
    whole = ["你", b"\xe5", b"\xa5", b"\xbd", "吗"]
    engine = following({1: [*whole[:3], third_byte], 2: whole})
    assert texts(engine, "confidence", 2, "zh", seconds=3) == ["你", "好吗"]


def test_stray_bytes_and_control_characters_never_reach_the_text():
    engine = following({1: ["a\x1b[2J", b"\xff", "\n b", b"\xe5\xa5"]})
    assert texts(engine, "offline", seconds=1) == ["a[2J b"]


def test_spaces_in_unspaced_text_are_kept_once():
    engine = following({1: ["你好", " ", "AI", " "], 2: ["你好", " ", "AI", " ", "吗"]})
    assert texts(engine, "confidence", 0, "zh", seconds=3) == ["你好 AI", " 吗"]


def test_wait_k_waits_and_then_keeps_a_pace():
    engine = following(dict.fromkeys(range(1, 6), WORDS[:20]))
    assert [len(t.split()) for t in texts(engine, "wait-k", 2, seconds=9)] == [0, 5, 5, 5, 5]
    assert len(engine.proposals) == 4


def test_suffix_deletion_holds_back_the_last_units():
    engine = following({1: WORDS[:1], 2: WORDS[:5], 3: WORDS[:6]})
    assert texts(engine, "suffix-deletion", 2) == ["", "w0 w1 w2", " w3 w4 w5"]


def test_local_agreement_commits_what_consecutive_drafts_share():
    lines = {
        1: [" a", " x"],
        2: [" a", " b", " y"],
        3: [" a", " b", " c"],
        4: [" a", " b", " c", " d"],
    }
    assert texts(following(lines), "local-agreement", 2, seconds=7) == ["", "a", " b", " c d"]
    assert texts(following(lines), "local-agreement", 3, seconds=7) == ["", "", "a", " b c d"]


def test_offline_asks_once():
    engine = following({3: [" a", " b"]})
    assert texts(engine, "offline") == ["", "", "a b"]
    assert len(engine.proposals) == 1


def test_runaway_decoding_is_capped_by_the_audio_not_yet_translated():
    engine = ScriptedEngine([" la"], lambda *_: {" la": 1.0})
    first = texts(engine, "confidence", seconds=5)
    assert [len(text.split()) for text in first] == [72, 72, 52]
    assert texts(engine, "confidence", seconds=5) == first
    assert len(texts(engine, "offline", seconds=5)[-1].split()) == 132


def test_equal_histories_share_a_draft_and_get_their_own_steps():
    line = [margin(" a", 5), margin(" b", 1.5), margin(" c", -1.5)]
    lines = {1: line, 2: [" a", " b", " c", margin(" d", 3)], 3: [" a", " b", " c", " d", " e"]}
    points = [("confidence", v) for v in (-2, 0, 1, 2, 4, 9)] + [
        ("suffix-deletion", 1),
        ("wait-k", 2),
    ]
    engine = following(lines)
    together = run(engine, *(session(engine, *point) for point in points))
    assert together == [texts(following(lines), *point) for point in points]
    assert len(engine.proposals) == 1 + 4 + 2


@pytest.mark.parametrize("length", [0, 80, 31_999, 32_000, 32_001, 64_000])
@pytest.mark.parametrize("packet", [1, 7001, 100_000])
def test_each_sample_is_used_once(length, packet):
    samples, cutter = np.arange(1, length + 1, dtype=np.float32), Cutter(2.0)
    found = [b for at in range(0, length, packet) for b in cutter.push(samples[at : at + packet])]
    found += cutter.flush()
    heard = np.concatenate([b.block.samples for b in found])
    assert np.array_equal(heard[:length], samples) and not heard[length:].any()
    assert [b.end_samples for b in found] == [*range(32_000, length + 1, 32_000), length]
    assert [b.final for b in found] == [False] * (len(found) - 1) + [True]
    assert len(found[-1].block.samples) >= 640


def test_no_audio_gives_one_empty_step_without_asking_the_model():
    engine = following({1: [" invented"]})
    assert texts(engine, "confidence", seconds=0) == [""]
    assert engine.proposals == []


def test_two_hours_keep_the_prompt_bounded_and_every_block_translated():
    def word_per_block(heard, final, written):
        return {" w": 1.0} if len(written) < heard else {CLOSE: 1.0}

    engine = ScriptedEngine([" w"], word_per_block)
    steps = texts(engine, "local-agreement", seconds=7199, history_tokens=80)
    assert len(steps) == 3600 and "".join(steps) == " ".join(["w"] * 3600)
    assert max(len(request.prompt) for request in engine.proposals) <= 80


def test_calibration_labels_each_position_but_the_last_boundarys():
    lines = {1: [margin("a", 2), margin(" x", 1)], 2: ["a", " b"], 3: ["a", " b", " c"]}
    work = tasks([np.zeros(6 * RATE, np.float32)], ["de"])
    rows = calibrate(following(lines), work, [("base", "single-turn")])
    assert [(r["end_seconds"], r["early"], r["label"]) for r in rows] == [
        (2, True, True), (2, True, False), (4, False, True), (4, False, False),
    ]  # fmt: skip
    assert [r["probability"] for r in rows] == pytest.approx([0.8808, 0.7311, 1, 0], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "value", "cause"),
    [
        ("eager", None, "no policy"),
        ("wait-k", 0, "whole number"),
        ("wait-k", 1.5, "whole number"),
        ("offline", 1, "no value"),
        ("confidence", math.nan, "finite"),
    ],
)
def test_bad_policies_are_refused(name, value, cause):
    with pytest.raises(UserError, match=cause):
        make_policy(name, value)
