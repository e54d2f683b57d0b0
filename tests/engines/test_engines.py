import numpy as np
import pytest
import torch

from earvox.blocks import Block, cut
from earvox.engine import DraftRequest, ScoreRequest
from earvox.engines.prefix_cache import PrefixCache
from earvox.engines.transformers_engine import TransformersEngine
from earvox.models.checkpoint import find
from earvox.prompts import Pair
from earvox.synthesis.chains import synthesize
from support import speeches, tasks


def prompt_for(engine, seed):
    (speech,) = speeches(1, seed, clauses=2)
    return engine.prompter.single_turn(Pair("en", "de"), cut(speech.samples), final=True)


@pytest.fixture
def family_and_model():
    family = find("miniature").family()
    return family, family.load(dtype=torch.float32)


def test_a_draft_stops_at_its_limit(engine):
    prompt = prompt_for(engine, 1)
    whole, cut_short = engine.draft([DraftRequest(prompt, 200), DraftRequest(prompt, 3)])
    assert whole.closed and len(whole.tokens) > 3
    assert (cut_short.tokens, cut_short.closed) == (whole.tokens[:3], False)


def test_scores_agree_between_engines_also_where_the_cache_holds_the_answer(
    transformers_engine, vllm_engine
):
    prompt = prompt_for(transformers_engine, 2)
    request = ScoreRequest(prompt, tuple(range(300, 380)))
    (expected,) = transformers_engine.score([request])
    assert max(score.gap for score in expected) > 0.5
    for engine in (vllm_engine, vllm_engine, transformers_engine):
        (scores,) = engine.score([request])
        assert [s.best for s in scores] == [s.best for s in expected]
        assert [s.gap for s in scores] == pytest.approx([s.gap for s in expected], abs=1e-3)


def test_special_tokens_are_never_the_best(engine):
    vocabulary = engine.prompter.vocabulary
    prompt = prompt_for(engine, 3)
    ((masked,),) = engine.score([ScoreRequest(prompt, (vocabulary.masked[0],))])
    assert masked.gap > 0.5 and masked.best not in vocabulary.masked


def test_languages_and_margins_share_audio_and_tokens(engine):
    recordings = [speech.samples for speech in speeches(8, seed=77)]
    seconds = sum(map(len, recordings)) / 16_000
    before = engine.work()
    synthesize(engine, tasks(recordings, ["de", "zh", "ja"]), [0, 0.2, 0.5])
    work = engine.work() - before
    assert work.audio_seconds == pytest.approx(seconds)
    assert 3 * 25 * seconds < work.tokens < 3 * 25 * seconds * 2.6


def test_a_cache_too_small_for_the_batch_changes_nothing(transformers_engine, family_and_model):
    work = tasks([speech.samples for speech in speeches(12, seed=5)], ["de", "ja"], 1.5)
    cramped = TransformersEngine(*family_and_model, pool_tokens=1500)
    assert synthesize(cramped, work, [0, 0.5]) == synthesize(transformers_engine, work, [0, 0.5])


def test_a_failed_pass_leaves_no_unfilled_states(transformers_engine, family_and_model):
    family, model = family_and_model
    engine, request = TransformersEngine(family, model), DraftRequest(prompt_for(family, 6), 50)

    def fail(*_):
        raise MemoryError

    with model.model.layers[1].mlp.register_forward_pre_hook(fail), pytest.raises(MemoryError):
        engine.draft([request])
    assert engine.draft([request]) == transformers_engine.draft([request])


def test_the_prefix_cache_shares_and_forgets_the_oldest():
    cache, block = PrefixCache(12, lambda _: 3), Block(np.zeros(4, np.float32))
    first = cache.place((1, block, 2))
    second = cache.place((1, Block(block.samples.copy()), 3))
    assert (first.known, second.known) == (0, 4)
    assert list(first.slots[:4]) == list(second.slots[:4]) and first.slots[4] != second.slots[4]
    cache.place((7, 8, 9, 10))
    cache.reserve(5)
    assert cache.place((7, 8, 9, 10)).known == 4
    assert cache.place((1, block, 2)).known == 0
