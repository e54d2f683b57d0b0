"""The Python interface, on real models and both engines."""

import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import soxr

from earvox import Translator, audio, samples
from earvox.blocks import Block
from earvox.corpora import read_corpora
from earvox.decoding.noise import LeadIn
from earvox.decoding.rollouts import Recording, roll_out
from earvox.decoding.session import Setup
from earvox.errors import UserError
from earvox.policies import POLICIES
from earvox.prompts import ChatPrompter, Pair, Turn, prompt_at
from earvox.records import AudioSource, OperatingPoint, Utterance
from support import speeches, translator_on, whole

PROTOCOLS = ["single-turn", "multi-turn"]
both_protocols = pytest.mark.parametrize("protocol", PROTOCOLS)


@pytest.fixture
def translator(engine):
    return translator_on(engine)


@pytest.fixture(scope="module")
def speech():
    return speeches(1, seed=40, clauses=3)[0]


def text(steps):
    return "".join(step.text for step in steps)


def test_five_lines_translate_without_ray():
    program = """
import random, sys, earvox
from earvox.miniature.speech import speak
speech = speak(random.Random(1), 2)
session = earvox.Translator("miniature").session(to="fr", policy="offline")
session.push(speech.samples); session.finish()
assert session.text == speech.sentence.text("fr") and "ray" not in sys.modules, session.text
"""
    subprocess.run([sys.executable, "-c", program], check=True, timeout=300)


@both_protocols
def test_packet_sizes_change_nothing(translator, speech, protocol):
    expected = whole(translator, speech.samples, "de", protocol=protocol, vad=True)
    assert sum(bool(step.text) for step in expected) > 1
    for size in (777, 32_000, 50_001):
        session = translator.session("de", protocol=protocol)
        steps = [
            s
            for at in range(0, len(speech.samples), size)
            for s in session.push(speech.samples[at : at + size])
        ]
        assert steps + session.finish() == expected and session.text == text(expected)


@pytest.mark.parametrize("to", ["de", "zh"])
def test_a_backlogs_segments_go_at_once_and_survive_a_failure(transformers_engine, to, monkeypatch):
    translator, sizes = translator_on(engine := transformers_engine), []
    talk = np.concatenate([np.pad(s.samples, (0, 24_000)) for s in speeches(4, seed=41)])
    live, behind = translator.session(to), translator.session(to)
    expected = [step for part in np.array_split(talk, 200) for step in live.push(part)]

    def propose(requests, real=engine.propose):
        sizes.append(len(requests))
        if len(sizes) == 2:
            raise MemoryError
        return real(requests)

    steps = behind.push(talk[:70_000])
    monkeypatch.setattr(engine, "propose", propose)
    with pytest.raises(MemoryError):
        behind.push(talk[70_000:-60_000])
    steps += behind.push(talk[-60_000:])
    assert steps + behind.finish() == expected + live.finish() and max(sizes) >= 4
    assert behind.text == live.text


@both_protocols
def test_audio_not_yet_heard_changes_no_earlier_step(translator, speech, protocol):
    other = np.concatenate([speech.samples[:64_000], speech.samples[::-1]])
    ours, theirs = (
        whole(translator, s, "de", protocol=protocol, policy="suffix-deletion", value=4)
        for s in (speech.samples, other)
    )
    assert ours[:2] == theirs[:2] and text(ours[:2]) and text(ours) != text(theirs)


def test_interleaved_streams_equal_their_runs_alone(translator):
    clips = [s.samples for s in speeches(2, seed=41, clauses=2)] + [np.zeros(80, np.float32)]
    streams = dict(zip(map(translator.session, ["de", "zh", "fr"]), clips, strict=True))
    steps = {stream: [] for stream in streams}
    for at in [*range(0, max(map(len, clips)), 20_000), None]:
        packets = {s: None if at is None else clip[at : at + 20_000] for s, clip in streams.items()}
        for stream, new in translator.push(packets).items():
            steps[stream] += new
    alone = [
        whole(translator, clip, to, vad=True)
        for clip, to in zip(clips, ["de", "zh", "fr"], strict=True)
    ]
    assert list(steps.values()) == alone


def test_a_multi_turn_block_costs_only_its_own_tokens(translator):
    (long,) = speeches(1, seed=42, clauses=4)
    session, costs = translator.session("de", protocol="multi-turn", policy="confidence"), []
    for at in range(0, 6 * 32_000, 32_000):
        before = translator.engine.work()
        session.push(long.samples[at : at + 32_000])
        costs.append(translator.engine.work() - before)
    assert all(cost.audio_seconds == pytest.approx(2) and cost.tokens < 150 for cost in costs[1:])


def test_each_prompt_starts_the_next(transformers_engine):
    prompter, pair = transformers_engine.prompter, Pair("en", "de")
    turns = [Turn(Block(np.full(32_000, n, np.float32)), (400 + n,) * n) for n in range(3)]
    prompts = [
        prompt_at(prompter, "multi-turn", pair, turns[:n], turns[n].block, final=n == 2)
        for n in range(3)
    ]
    for prompt, turn, later in zip(prompts, turns, prompts[1:], strict=False):
        closed = (*prompt, *turn.tokens, prompter.vocabulary.closing)
        assert later[: len(closed)] == closed
    assert prompter.vocabulary.closing not in prompter.answer("<|im_end|>", first=True)


def test_a_flush_finishes_the_sentence_and_starts_afresh(translator):
    first, second = speeches(2, seed=43, clauses=1)
    session = translator.session("de", policy="offline")
    assert text(session.push(first.samples) + session.flush()) == first.sentence.text("de")
    assert text(session.push(second.samples) + session.finish()) == " " + second.sentence.text("de")
    with pytest.raises(UserError, match="finished"):
        session.push(first.samples)


@both_protocols
def test_history_rolls_over_at_a_small_context_and_keeps_the_first_sentence(
    transformers_engine, monkeypatch, protocol
):
    monkeypatch.setattr(
        transformers_engine, "prompter", ChatPrompter(transformers_engine.prompter.vocabulary, 512)
    )
    spoken = speeches(20, seed=44, clauses=1)
    talk = np.concatenate([s.samples for s in spoken])[: 60 * 16_000]
    before = transformers_engine.work()
    steps = whole(translator_on(transformers_engine), talk, "de", protocol=protocol)
    assert len(steps) == 31 and all(text(steps[at : at + 7]) for at in range(24))
    assert text(steps).split()[:2] == spoken[0].sentence.text("de").split()[:2]
    assert (transformers_engine.work() - before).audio_seconds <= 60.1


def test_other_rates_and_integers_are_taken(transformers_engine, speech):
    translator = translator_on(transformers_engine)
    integers = (soxr.resample(speech.samples, 16_000, 44_100) * 32767).astype(np.int16)
    steps = whole(translator, integers, "de", policy="offline", rate=44_100)
    assert text(steps) == speech.sentence.text("de")
    assert steps[-1].end_seconds == pytest.approx(len(speech.samples) / 16_000, abs=1e-3)


@pytest.mark.parametrize("packet", [np.zeros((9, 2)), np.full(9, np.nan), b"RIFF", [1, 2]])
def test_a_bad_packet_is_refused_and_costs_no_other_stream_its_audio(transformers_engine, packet):
    translator = translator_on(transformers_engine)
    good, bad = translator.session("de"), translator.session("de")
    with pytest.raises(UserError):
        translator.push({good: np.zeros(100), bad: packet})
    assert good.finish()[0].end_seconds == 0


def test_settings_are_refused_before_the_weights_load():
    translator = Translator("openai/whisper-tiny")
    for options, cause in [
        ({"protocol": "multi-turn"}, "single-turn"),
        ({"source": "fr"}, "English"),
        ({"block_seconds": 0}, "block-seconds"),
    ]:
        with pytest.raises(UserError, match=cause):
            translator.session("de", **options)
    assert "engine" not in vars(translator)


def all_points(protocols):
    return [
        OperatingPoint("base", protocol, name, value)
        for protocol in protocols
        for name, policy in POLICIES.items()
        if name not in ("learned", "alignatt")  # They need a judge; see tests/waiting.
        for value in policy.swept[:: 4 if name == "fixed" else 2]
    ]


def shared_sweep(engine, recordings, to, points, **options):
    setups = [Setup(Pair("en", to), point, **options) for point in points]
    batch = [
        Recording(Utterance(str(i), AudioSource("")), r, setups) for i, r in enumerate(recordings)
    ]
    return [replace(r, compute_seconds=()) for r in roll_out(engine, batch, LeadIn())]


@pytest.mark.parametrize(
    ("engine", "to", "block_seconds"),
    [("transformers", "ja", 1.2), ("transformers", "de", 2.0), ("vllm", "de", 2.0)],
    indirect=["engine"],
)
def test_a_shared_sweep_equals_separate_sessions(engine, transformers_engine, to, block_seconds):
    recordings, points = [s.samples for s in speeches(3, seed=45)], all_points(PROTOCOLS)
    rollouts = shared_sweep(engine, recordings, to, points, block_seconds=block_seconds)
    assert rollouts == shared_sweep(
        transformers_engine, recordings, to, points, block_seconds=block_seconds
    )
    assert len({r.steps for r in rollouts}) > 30
    for r in rollouts[: len(points)]:
        options = {"protocol": r.point.protocol, "policy": r.point.policy, "value": r.point.value}
        alone = whole(
            translator_on(engine), recordings[0], to, block_seconds=block_seconds, **options
        )
        assert list(r.steps) == alone


def test_whisper_sweeps_equal_separate_sessions(whisper, whisper_transformers):
    recording = audio.load(next(read_corpora([samples.MANIFEST])).audio)
    rollouts = shared_sweep(whisper, [recording], "de", all_points(["single-turn"]))
    translator = translator_on(whisper_transformers, "openai/whisper-tiny")
    for r in rollouts:
        assert list(r.steps) == whole(
            translator, recording, "de", policy=r.point.policy, value=r.point.value
        )
    assert len({r.steps for r in rollouts}) > 4


def test_whisper_hears_all_of_a_recording_longer_than_its_window(whisper_transformers, shared_data):
    recordings = [
        audio.load(u.audio) for u in read_corpora([shared_data / "fleurs" / "de.jsonl"], limit=6)
    ]
    translator = translator_on(whisper_transformers, "openai/whisper-tiny")
    steps = whole(
        translator, np.concatenate(recordings)[: 45 * 16_000], "en", source="de", policy="offline"
    )
    assert [step.end_seconds for step in steps if len(step.text) > 50] == [30, 45]


def test_quiet_speech_is_translated_like_any_other(whisper_transformers):
    recording = audio.load(next(read_corpora([samples.MANIFEST])).audio)
    translator = translator_on(whisper_transformers, "openai/whisper-tiny")
    quiet = recording * 10 ** (-35 / 20) / np.abs(recording).max()
    assert "Berlin" in text(whole(translator, quiet, "de", policy="offline", vad=True))
