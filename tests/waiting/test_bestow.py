"""Bestow's engine and training pass, with random weights around two kinds of language model."""

from functools import partial

import numpy as np
import pytest
import torch
import transformers as hf

from earvox import Translator, miniature
from earvox.blocks import Block
from earvox.engine import ProposalRequest, ScoreRequest
from earvox.errors import UserError
from earvox.learner.networks import NewBestow
from earvox.learner.optimizers import Plain
from earvox.models import onednn, paths
from earvox.models.bestow.config import BestowConfig
from earvox.models.checkpoint import find_pretrained
from earvox.models.shapes import SIZES
from earvox.prompts import Pair, Path, Turn, path_prompt
from earvox.training.plan import PolicyPlan
from earvox.training.takes import take
from earvox.training.walks import walk
from earvox.vocabulary import Vocabulary
from support import speeches, true_chain, whole

PLAN = PolicyPlan("small", 0.64, 3, 2, 1e-3, 4, 0)
TAKES = [take(i, true_chain(s, "fr"), s.samples) for i, s in enumerate(speeches(3, 150, 1))]


def new_bestow(llm, pretrained=None, **changes):
    files, size = find_pretrained(str(llm)), SIZES["small"]
    config = BestowConfig(
        **{"llm": files.name, "llm_revision": files.revision, "rank": 4, "encoder": size.encoder},
        **{"standardized": True, "conditioning": size.conditioning, "block_seconds": 0.64},
        **{"sources": ["en"], "targets": ["de", "fr"], "trained_seconds": 8},
    )
    return NewBestow(config.model_copy(update=changes), pretrained, PLAN, "cpu")


@pytest.fixture(scope="module", params=["miniature", "gpt2"])
def trained(request, tmp_path_factory):
    llm, folder = request.param, tmp_path_factory.mktemp("bestow")
    if llm == "gpt2":  # It has learned positions, and no nn.Linear in its layers.
        llm = tmp_path_factory.mktemp("gpt2")
        config = hf.GPT2Config(vocab_size=1152, n_embd=32, n_layer=2, n_head=2)
        hf.GPT2LMHeadModel(config).save_pretrained(llm)
        hf.Qwen2Tokenizer.from_pretrained(miniature.MODEL).save_pretrained(llm)
    networks = new_bestow(llm)
    learner = networks.learner(partial(Plain, passes=2))
    learner.learn([TAKES, []])
    networks.write(str(folder), learner.weights())
    return networks, Translator(folder).load()


def prompts(translator):
    """At every step of a training path: the prompt that a session would send there."""
    one = walk(TAKES[0], 0.64, translator.engine.prompter.vocabulary, np.random.default_rng(0))
    path, found = one.path, []
    for read, written in one.places.T:
        own = [
            tuple(t for t, at in zip(path.tokens[:written], path.heard, strict=False) if at == n)
            for n in range(1, read + 1)
        ]
        turns = list(map(Turn, path.blocks, own[:-1]))
        found.append(path_prompt("fr", turns, path.blocks[read - 1], final=False) + own[-1])
    assert len({*path.heard}) > 2
    return one, found


@torch.no_grad()
def test_one_pass_over_the_path_gives_what_inference_gives_step_by_step(trained):
    (networks, translator), (one, asked) = trained, prompts(trained[1])
    loss, cpu = networks._loss.eval(), torch.device("cpu")
    states = loss.bestow.encoder([one.path.blocks])
    make = partial(paths.batch, [one.path], ["de", "fr"], loss._frames, cpu)
    emit = loss.policy(states, make([one.places]))[0][0]
    verdicts = translator.waiter([ScoreRequest(prompt, (0,)) for prompt in asked])
    np.testing.assert_allclose([v.scores[0] for v in verdicts], emit, atol=1e-4)
    logits = loss.bestow.logits(make(), loss.bestow.reader.listen(states, make().languages))[0][0]
    vocabulary = translator.engine.prompter.vocabulary
    logits[:, vocabulary.masked] = -torch.inf
    margins = logits.amax(1) - logits[:, vocabulary.closing]
    for prompt, (read, written) in zip(asked, one.places.T, strict=True):
        if one.path.heard[written] == read:
            ((choice,),) = translator.engine.propose([ProposalRequest(prompt, 1)])
            assert max(0, choice.margin) == pytest.approx(margins[written].item(), abs=1e-3)


def test_cached_decoding_in_a_batch_equals_reading_each_prefix_alone(trained):
    engine, asked = trained[1].engine, prompts(trained[1])[1][::3]
    requests = [ProposalRequest(p, 2 + 9 * (i == 1), -np.inf) for i, p in enumerate(asked)]
    for request, choices in zip(requests, engine.propose(requests), strict=True):
        assert len(choices) == request.max_tokens
        for count, choice in enumerate(choices):
            prefix = request.prompt + tuple(c.token for c in choices[:count])
            ((alone,),) = engine.propose([ProposalRequest(prefix, 1)])
            assert alone == pytest.approx(choice, abs=1e-3)


def test_only_lora_changes_the_language_model_and_it_is_the_omnis_decoder(transformers_engine):
    llm = new_bestow("miniature")._loss.bestow.llm
    assert all(p.requires_grad == ("lora_" in name) for name, p in llm.named_parameters())
    prompt = transformers_engine.prompter.single_turn(Pair("en", "fr"), [], final=True)
    ((expected,),) = transformers_engine.propose([ProposalRequest(prompt, 1)])
    logits = llm(torch.tensor([prompt])).logits[0, -1].detach()
    closing = transformers_engine.prompter.vocabulary.closing
    assert logits[expected.token] - logits[closing] == pytest.approx(expected.margin, abs=1e-3)


def test_a_pretrained_recogniser_gives_its_encoder(tmp_path):
    config = hf.NemotronAsrStreamingConfig(encoder_config=SIZES["small"].encoder)
    (recogniser := hf.NemotronAsrStreamingForRNNT(config)).save_pretrained(tmp_path)
    files = find_pretrained(str(tmp_path))
    networks = new_bestow("miniature", files, encoder=files.read("config.json")["encoder_config"])
    ours = networks._loss.bestow.encoder.network
    torch.testing.assert_close(ours.state_dict(), recogniser.encoder.state_dict())


def test_a_bestow_decodes_by_its_own_policy_and_refuses_what_it_cannot_do(trained):
    translator = trained[1]
    point = translator.session("fr").setup.point
    assert (point.protocol, point.policy) == ("multi-turn", "learned")
    steps = whole(translator, TAKES[0].samples[:24_000], "fr", policy="offline")
    assert [step.end_seconds for step in steps] == [0.64, 1.28, 1.5]
    for options, cause in [
        ({"policy": "confidence"}, "it can use wait-k"),
        ({"block_seconds": 0.5}, "a multiple of 0.08"),
    ]:
        with pytest.raises(UserError, match=cause):
            translator.session("fr", **options)


def test_a_sentencepiece_vocabulary_spells_spaces_and_bytes():
    pieces = ["<unk>", "<s>", "</s>", "▁", "▁v", "v", "l", "o", "lo", "<0xC3>", "<0xA9>"]
    vocab, merges = {p: i for i, p in enumerate(pieces)}, [("▁", "v"), ("l", "o")]
    vocabulary = Vocabulary(hf.LlamaTokenizer(vocab, merges), "</s>", len(pieces))
    assert vocabulary.text(vocabulary.encode_text("vélo vélo")) == " vélo vélo"


def test_a_path_prompt_reads_back():
    one, two = (Block(own.samples) for own in TAKES[:2])
    prompt = path_prompt("yue", [Turn(one, (5, 0))], two, final=True)
    assert Path.of((*prompt, 7)) == Path("yue", (one, two), (5, 0, 7), (1, 1, 3, 3))


def test_it_translates_with_its_weights_packed_as_a_large_ones_are(tmp_path, monkeypatch):
    networks = new_bestow("miniature")
    networks.write(str(tmp_path), networks.learner(partial(Plain, passes=1)).weights())
    heard, texts = speeches(1, 151, 1)[0].samples[:32_000], []
    for least in (onednn.LEAST_WEIGHTS, 1):
        monkeypatch.setattr(onednn, "LEAST_WEIGHTS", least)
        texts.append(whole(Translator(tmp_path), heard, "fr", policy="learned", value=99))
    assert texts[0] == texts[1]
