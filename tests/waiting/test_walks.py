"""From token times to labelled paths."""

import math

import numpy as np
import pytest

from earvox.alignment import carrying, times
from earvox.audio import RATE
from earvox.miniature import times as truth
from earvox.records import AudioSource, Chain, Step, Utterance
from earvox.text import units
from earvox.training import noises
from earvox.training.order import Order
from earvox.training.takes import _with_gap, roughened, take
from earvox.training.walks import UNKNOWN, walk
from support import speeches, true_chain

STEPS = Step(2, "Heute wird"), Step(4, ""), Step(6, " der Lehrer"), Step(7, " kaufen.")
TONE = np.sin(np.arange(7 * RATE, dtype=np.float32))
TAKE = take(0, Chain(Utterance("a", AudioSource("")), "de", STEPS, 0), TONE)


@pytest.fixture
def labels(transformers_engine):
    """For each boundary, the labels that many paths give to each count of written words."""
    vocabulary = transformers_engine.prompter.vocabulary

    def found(own):
        seen = {}
        for seed in range(200):
            one = walk(own, 2.0, vocabulary, np.random.default_rng(seed))
            for (read, written), label in zip(one.places.T, one.emit, strict=True):
                text = vocabulary.text(one.path.tokens[:written])
                assert seen.setdefault((read, text), label) == label
        return seen

    return found


def test_labels_say_what_is_due_however_late_the_path_is(labels):
    seen = labels(TAKE)
    assert [seen[read, ""] for read in (1, 2, 3)] == [1, 1, 1]
    assert [seen[read, "Heute wird"] for read in (1, 2, 3)] == [0, 0, 1]
    assert seen[3, "Heute wird der Lehrer"] == 0 and UNKNOWN not in seen.values()


def test_a_shift_off_the_grid_leaves_doubtful_steps_without_a_label(labels):
    seen = labels(_with_gap(TAKE, 0, 3 * RATE))
    assert [seen[read, ""] for read in (1, 2, 3)] == [0, UNKNOWN, 1]


def test_a_pause_settles_nothing(labels):
    seen = labels(_with_gap(TAKE, round(4.5 * RATE), 4 * RATE))
    assert [seen[read, "Heute wird"] for read in (2, 3, 4, 5)] == [0, UNKNOWN, 0, 1]


def test_a_path_has_a_step_for_each_early_block_and_token(transformers_engine):
    vocabulary = transformers_engine.prompter.vocabulary
    for seed, speech in enumerate(speeches(20, seed=120)):
        rng, chain = np.random.default_rng(seed), true_chain(speech, "zh")
        own = roughened(take(0, chain, speech.samples), 3 * RATE, 2560, noises.generated, rng)
        one = walk(own, 0.64, vocabulary, rng)
        early = sum(read < len(one.path.blocks) for read in one.path.heard)
        assert len(one.emit) == len(one.path.blocks) - 1 + early
        assert vocabulary.text(one.path.tokens) == chain.text
        assert not one.emit[one.silent].any()
        assert np.isfinite(own.samples).all()
        assert abs(len(own.samples) - len(speech.samples) - 3 * RATE) <= 2560


def test_times_are_monotone_and_punctuation_waits_for_what_follows():
    words = ["Le", " vélo,", " et", " la", " rouge", " voiture", " ici."]
    assert times.due(words, [None, 1, 2, None, 4, 3, 5]) == [2, 2, 2, 4, 4, 4, math.inf]


def test_true_times_follow_each_languages_order():
    (speech,) = speeches(1, seed=121, clauses=3)
    for to in ("de", "fr", "zh", "ja"):
        chain = true_chain(speech, to)
        assert chain.text == speech.sentence.text(to)
        for phrase, (_, end) in zip(speech.sentence.phrases[:3], speech.spans, strict=False):
            before = "".join(step.text for step in chain.steps if step.end_seconds < end)
            assert phrase[to].lower() not in before.lower()
    spoken = [{"fr": "va", "end": 1}, {"fr": "et", "end": 2}, {"fr": "va", "end": 3}]
    assert truth.said("Va nettoyer et va", "fr", spoken) == [1, None, 2, 3]


def test_a_link_needs_both_sides_and_a_repeated_word_keeps_its_place():
    words = units("la voiture rouge puis encore voiture", "fr")
    alike = {(0, 0), (2, 1), (1, 2), (4, 5), (2, 5), (4, 1)}  # the red car then car
    similarity = np.array([[(s, t) in alike for t in range(6)] for s in range(5)], float)
    found = carrying.carried(similarity, [1, 2, 3, 4, 5], words, spaced=True)
    assert (found[:3], found[5]) == ([None, 3, 2], 5)


def test_pooled_batches_are_of_like_length_and_draw_each_place_once():
    order = Order(np.random.default_rng(0).random(640), 8, 4, 2, seed=1, pooled=16)
    batches = [[d for rank in (0, 1) for d in order.draws(u, rank)[0]] for u in range(32)]
    assert sorted(d for batch in batches for d in batch) == list(range(256))
    assert max(np.ptp([order.sizes[order.chain(d)] for d in batch]) for batch in batches) < 0.2
