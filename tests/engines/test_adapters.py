import gc
import itertools
import json

import pytest
import torch
import transformers as hf

from earvox import Translator, audio, samples
from earvox.blocks import Block
from earvox.corpora import read_corpora
from earvox.engine import ProposalRequest
from earvox.engines.loading import load_engine
from earvox.engines.lora import trained_modules, write_for_vllm
from earvox.errors import UserError
from earvox.models.adapter import find_adapter
from earvox.models.checkpoint import find
from earvox.prompts import Pair
from support import miniature_adapter, random_adapter, require, speeches

EN_DE = Pair("en", "de")


def margins(logits, vocabulary):
    logits = logits.index_fill(-1, torch.tensor(vocabulary.masked), -torch.inf)
    others = logits.index_fill(-1, torch.tensor(vocabulary.closing), -torch.inf).max(-1)
    return others.indices.tolist(), (others.values - logits[:, vocabulary.closing]).tolist()


def assert_like_stock(engine, prompt, stock_logits):
    """`stock_logits` has, by adapter, a function from written tokens to their positions' logits."""
    proposals = engine.propose([ProposalRequest(prompt, 12, -99, name) for name in stock_logits])
    for choices, logits in zip(proposals, stock_logits.values(), strict=True):
        tokens = [choice.token for choice in choices]
        with torch.inference_mode():
            best, expected = margins(logits(tokens[:-1])[0, -12:], engine.prompter.vocabulary)
        assert tokens == best
        assert [choice.margin for choice in choices] == pytest.approx(expected, abs=0.02)
    for one, other in itertools.combinations(proposals, 2):
        assert max(abs(a.margin - b.margin) for a, b in zip(one, other, strict=True)) > 0.1


@pytest.mark.parametrize("name", ["transformers", "vllm"])
def test_omni_adapters_and_the_base_share_a_batch_and_equal_stock_peft(tmp_path, name, request):
    other = request.getfixturevalue(f"{name}_engine")
    checkpoint = find("miniature")
    family = checkpoint.family()
    models = {str(tmp_path / str(n)): miniature_adapter(tmp_path / str(n), seed=n) for n in (1, 2)}
    engine = load_engine(checkpoint, name, adapters=[find_adapter(uri) for uri in models])
    models["base"] = family.load(dtype=torch.float32)
    block = Block(speeches(1, seed=50, clauses=2)[0].samples)
    prompt = family.prompter.single_turn(EN_DE, [block], final=True)

    def stock(model):
        def logits(written):
            embed = model.get_input_embeddings()
            parts = [
                family.encode(model, [i])[0] if i is block else embed(torch.tensor([i]))
                for i in (*prompt, *written)
            ]
            thinker = model.get_base_model() if hasattr(model, "get_base_model") else model
            return thinker.lm_head(
                thinker.model(inputs_embeds=torch.cat(parts)[None]).last_hidden_state
            )

        return logits

    assert_like_stock(engine, prompt, {uri: stock(model) for uri, model in models.items()})
    del engine
    gc.unfreeze()
    gc.collect()
    assert other.propose([ProposalRequest(prompt, 1)]), "a dropped engine leaves the others working"


@pytest.mark.parametrize("name", ["transformers", "vllm"])
def test_a_whisper_adapter_equals_stock_peft(tmp_path, name):
    require(name)
    checkpoint = find("openai/whisper-tiny")
    base, other = (checkpoint.load(hf.WhisperForConditionalGeneration) for _ in range(2))
    targets = trained_modules(checkpoint.family()) if name == "vllm" else r".*decoder.*(_proj|fc.)"
    adapted = random_adapter(tmp_path, other, targets).eval()
    engine = load_engine(checkpoint, name, adapters=[find_adapter(str(tmp_path))])
    recording = audio.load(next(read_corpora([samples.MANIFEST])).audio)
    features = checkpoint.load(hf.WhisperFeatureExtractor)(
        recording, sampling_rate=16_000, return_tensors="pt"
    )
    prompt = engine.prompter.single_turn(EN_DE, [Block(recording)], final=True)

    def stock(model):
        return lambda written: (
            model(**features, decoder_input_ids=torch.tensor([[*prompt[1:], *written]])).logits
        )

    assert_like_stock(engine, prompt, {"base": stock(base), str(tmp_path): stock(adapted)})


def test_an_adapter_that_vllm_would_misapply_is_refused(tmp_path):
    family = find("openai/whisper-tiny").family()
    random_adapter(tmp_path, family.load(), r".*decoder.*v_proj")
    with pytest.raises(UserError, match="--engine transformers"):
        write_for_vllm(find_adapter(str(tmp_path)), family, tmp_path / "converted")


def test_an_adapter_brings_its_base_protocol_and_threshold(tmp_path):
    card = {"base_model": "miniature", "protocol": "multi-turn", "threshold": 2, "block_seconds": 1}
    miniature_adapter(tmp_path / "adapter", **card)
    setup = Translator(adapter=tmp_path).session("de").setup
    point = setup.point
    assert (point.protocol, point.policy, point.value, setup.block_seconds) == (
        "multi-turn",
        "confidence",
        2,
        1,
    )


@pytest.mark.parametrize(
    ("card", "config", "model", "cause"),
    [
        ({"base_revision": "other"}, {}, "miniature", "was trained on"),
        ({"prompt_digest": "other"}, {}, "miniature", "another prompt"),
        ({"protocol": "telepathy"}, {}, "miniature", "damaged"),
        ({}, {"use_dora": True}, "miniature", "not a plain LoRA"),
        ({}, {"r": 8}, "miniature", "does not fit"),
        ({}, {}, "openai/whisper-tiny", "no projection of this model's decoder"),
    ],
)
def test_an_adapter_that_does_not_fit_is_refused(tmp_path, card, config, model, cause):
    miniature_adapter(tmp_path, **card)
    file = tmp_path / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | config))
    with pytest.raises(UserError, match=cause):
        Translator(model, adapter=tmp_path).load()
