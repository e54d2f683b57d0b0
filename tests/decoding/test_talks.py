"""Unsegmented audio: pauses, silence and speech that never stops."""

import random
from itertools import pairwise

import numpy as np
import pytest

from earvox import audio
from earvox.corpora import read_corpora
from earvox.decoding.segments import LEAD, TAIL, Segmenter
from earvox.decoding.voice import FRAME, Detector
from earvox.records import AudioSource
from support import speeches, translator_on, whole

RATE = 16_000


def heard(samples, size=10**9, block=2.0, longest=30, detect=None):
    segmenter = Segmenter(block, longest, detect)
    packets = np.split(samples, range(size, len(samples), size))
    return [b for packet in packets for b in segmenter.push(packet)] + segmenter.flush()


class Scripted:
    """A detector that hears speech up to a time."""

    def __init__(self, seconds=np.inf):
        self._last, self._samples = seconds * RATE / FRAME, 0

    def __call__(self, samples):
        first, self._samples = self._samples // FRAME, self._samples + len(samples)
        return [float(frame < self._last) for frame in range(first, self._samples // FRAME)]

    def reset(self):
        pass


@pytest.mark.parametrize("block", [0.16, 2.0, 20.0])
def test_speech_without_pauses_rolls_over_and_each_sample_is_used_once(block):
    samples = np.random.default_rng(0).uniform(0.1, 1, 100 * RATE + 1).astype(np.float32)
    found = heard(samples, 7777, block, 20, Scripted())
    used = np.concatenate([boundary.block.samples for boundary in found])
    assert np.array_equal(used[used > 0], samples)
    ends = [0, *(boundary.speech[1] for boundary in found if boundary.final and boundary.speech)]
    assert max(b - a for a, b in pairwise(ends)) <= 20 * RATE


def test_a_forced_cut_falls_where_it_is_quietest():
    samples = np.ones(12 * RATE, np.float32)
    samples[round(9.4 * RATE) : round(9.5 * RATE)] = 0
    first = next(b for b in heard(samples, longest=10, detect=Scripted()) if b.final)
    assert 9.4 < first.speech[1] / RATE < 9.5


def test_the_silence_that_a_forced_cut_leaves_is_not_translated():
    samples = np.linspace(1, 0, 33 * RATE, dtype=np.float32)
    forced, rest, *_ = (b for b in heard(samples, detect=Scripted(29.95)) if b.final)
    assert not forced.empty and rest.empty and rest.block.seconds > 0.1


@pytest.mark.parametrize("block", [0.3, 2.0])
def test_packet_sizes_change_no_boundary(block):
    talk = np.concatenate([p for s in speeches(4, seed=80) for p in (s.samples, np.zeros(9000))])
    expected = heard(talk := talk.astype(np.float32), block=block)
    assert sum(boundary.final for boundary in expected) >= 4
    assert all(heard(talk, size, block) == expected for size in (97, 4096, 32_001))


def test_silence_gets_no_text_and_costs_the_model_nothing(transformers_engine):
    first, second = speeches(2, seed=81, clauses=2)
    noise = np.random.default_rng(1).normal(0, 0.02, 5 * RATE)
    talk = np.concatenate([noise, first.samples, np.zeros(40 * RATE), second.samples])
    before = transformers_engine.work()
    steps = whole(translator_on(transformers_engine), talk, "de", policy="offline", vad=True)
    spoken = len(first.samples) / RATE, len(second.samples) / RATE
    written = [step for step in steps if step.text]
    assert [s.text.strip() for s in written] == [s.sentence.text("de") for s in (first, second)]
    assert 0 < written[0].end_seconds - (5 + first.spans[-1][1]) < 1
    assert (transformers_engine.work() - before).audio_seconds < sum(spoken) + 2
    assert max(b.end_seconds - a.end_seconds for a, b in pairwise(steps)) < 4
    assert steps[-1].end_seconds == len(talk) / RATE


def test_two_hours_of_silence_are_not_kept():
    minute = np.zeros(60 * RATE, np.float32)
    segmenter = Segmenter(2.0, 30, Scripted(0))
    assert all(boundary.empty for _ in range(120) for boundary in segmenter.push(minute))
    assert len(segmenter._held) < RATE


def test_quiet_speech_is_kept_and_household_noise_is_not(shared_data):
    for utterance in read_corpora([shared_data / "fleurs" / "en.jsonl"]):
        samples = audio.load(utterance.audio)
        kept = sum(b.block.seconds for b in heard(samples))
        assert kept > 0.65 * len(samples) / RATE, utterance.id
    for path in (shared_data / "noise").glob("*.wav"):
        assert all(boundary.empty for boundary in heard(audio.load(AudioSource(str(path)))))


@pytest.mark.parametrize("seed", range(3))
def test_quiet_speech_is_kept_after_loud_speech(shared_data, seed):
    clips = [audio.load(u.audio) for u in read_corpora([shared_data / "fleurs" / "en.jsonl"])]
    random.Random(seed).shuffle(clips)
    kept = np.zeros(sum(map(len, clips)), bool)
    for start, end in filter(None, (boundary.speech for boundary in heard(np.concatenate(clips)))):
        kept[max(0, start - LEAD) : end + TAIL] = True
    for clip, own in zip(clips, np.split(kept, np.cumsum(list(map(len, clips)))), strict=False):
        spoken = np.flatnonzero(np.array(Detector()(clip)) > 0.5) * FRAME
        assert (~own[spoken]).sum() * FRAME / RATE < 0.3
