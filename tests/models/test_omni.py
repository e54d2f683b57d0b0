"""Our features, prompts and forward pass against the stock processor and model."""

import json
import shutil

import pytest
import torch
import transformers as hf

from earvox.blocks import Block, cut
from earvox.engine import DraftRequest, ScoreRequest
from earvox.engines.transformers_engine import TransformersEngine
from earvox.miniature import MODEL
from earvox.models.checkpoint import find
from earvox.prompts import INSTRUCTION, SYSTEM, Pair
from support import speeches

EN_DE = Pair("en", "de")


def stock_inputs(processor, samples, final):
    parts = [{"type": "text", "text": INSTRUCTION.format(source="English", target="German")}]
    parts += [{"type": "audio"}, {"type": "text", "text": "[END]" if final else ""}]
    conversation = [
        {"role": "system", "content": [{"type": "text", "text": SYSTEM}]},
        {"role": "user", "content": parts},
    ]
    text = processor.apply_chat_template(conversation, add_generation_prompt=True, tokenize=False)
    return processor(text=text, audio=[samples], return_tensors="pt")


def expanded(family, prompt):
    width = family.prompter.width
    parts = ([family.audio_token] * width(i) if isinstance(i, Block) else [i] for i in prompt)
    return [token for part in parts for token in part]


def assert_same_as_stock(family, model, processor, samples):
    """On one block, which the stock processor hears as a clip of that length."""
    inputs = stock_inputs(processor, samples, final=True)
    prompt = family.prompter.single_turn(EN_DE, [Block(samples)], final=True)
    assert expanded(family, prompt) == inputs.input_ids[0].tolist()
    vocabulary, engine = family.prompter.vocabulary, TransformersEngine(family, model, 2000)
    stock = model.generate(
        **inputs,
        do_sample=False,
        max_new_tokens=12,
        eos_token_id=vocabulary.closing,
        suppress_tokens=vocabulary.masked,
        output_scores=True,
        return_dict_in_generate=True,
    )
    tokens = tuple(stock.sequences[0, inputs.input_ids.shape[1] :].tolist())
    (draft,) = engine.draft([DraftRequest(prompt, 12)])
    assert draft.tokens + (vocabulary.closing,) * draft.closed == tokens
    chances = stock.scores[-1][0].softmax(-1)
    runner_up = int(chances.topk(2).indices[1])
    (scores,) = engine.score([ScoreRequest(prompt, (*tokens[:-1], runner_up))])
    assert scores[-1].gap == pytest.approx(float(chances.max() - chances[runner_up]), rel=0.01)


@pytest.fixture(scope="module")
def miniature():
    family = find("miniature").family()
    model = hf.Qwen2_5OmniThinkerForConditionalGeneration.from_pretrained(
        MODEL, dtype=torch.float32
    )
    return family, model, hf.Qwen2_5OmniProcessor.from_pretrained(MODEL)


@pytest.fixture(scope="module")
def samples():
    return speeches(1, seed=8, clauses=3)[0].samples


@torch.inference_mode()
def test_blocks_encode_as_the_published_processor_treats_such_clips(miniature, samples):
    family, model, processor = miniature
    blocks = [Block(samples[9000 : 9000 + n]) for n in (640, 801, 16_000, 32_000, 32_100, 39_999)]
    for block, ours in zip(blocks, family.encode(model, blocks), strict=True):
        inputs = stock_inputs(processor, block.samples, final=False)
        stock = model.get_audio_features(inputs.input_features, inputs.feature_attention_mask)
        assert len(ours) == family.prompter.width(block)
        torch.testing.assert_close(ours, stock.last_hidden_state, atol=1e-4, rtol=1e-3)


def test_the_miniature_decodes_as_stock_generate_does(miniature, samples):
    assert_same_as_stock(*miniature, samples[:90_000])


@pytest.fixture(scope="module")
def published(shared_data, tmp_path_factory):
    """The 7B's own configuration and tokenizer, beside a file that stands for its weights."""
    folder = tmp_path_factory.mktemp("omni") / "7B"
    source = shared_data / "model_configs" / "Qwen2.5-Omni-7B"
    shutil.copytree(source, folder, copy_function=shutil.copyfile)
    folder.chmod(0o755)
    (folder / "model-00001-of-00005.safetensors").write_bytes(b"0")
    return folder


@pytest.mark.parametrize("final", [False, True])
def test_prompts_equal_the_published_chat_template(published, samples, final):
    family = find(str(published)).family()
    inputs = stock_inputs(hf.Qwen2_5OmniProcessor.from_pretrained(published), samples, final)
    prompt = family.prompter.single_turn(EN_DE, cut(samples), final=final)
    assert expanded(family, prompt) == inputs.input_ids[0].tolist()


def test_the_published_vocabulary_is_read_and_masked(published):
    vocabulary = find(str(published)).family().prompter.vocabulary
    assert vocabulary.closing == 151645
    assert vocabulary.masked == [t for t in range(151643, 152064) if t != 151645]
    text = "Größe\u00a0好 🙂 鬱\n"
    assert vocabulary.text(vocabulary.encode(text)) == text


def test_the_thinker_takes_exactly_the_published_weights(published):
    config = hf.Qwen2_5OmniConfig.from_pretrained(published).thinker_config
    with torch.device("meta"):
        thinker = hf.Qwen2_5OmniThinkerForConditionalGeneration(config)
    index = json.loads((published / "model.safetensors.index.json").read_text())["weight_map"]
    assert {f"thinker.{n}" for n in thinker.state_dict()} == {
        n for n in index if n.startswith("thinker.")
    }
    assert find(str(published)).family().cache_shape == (28, 4, 128)


@pytest.mark.parametrize(("heads", "cached_heads"), [(7, 1), (16, 2)], ids=["7B", "3B"])
def test_a_checkpoint_in_the_published_layout_loads_and_decodes(
    published, samples, tmp_path, heads, cached_heads
):
    """Random weights under the published names and configuration, at each size's head grouping."""
    from safetensors.torch import save_file

    folder = shutil.copytree(published, tmp_path / "m", ignore=shutil.ignore_patterns("model*"))
    config = json.loads((folder / "config.json").read_text())
    thinker, width = config["thinker_config"], heads * 16
    thinker["audio_config"] |= {
        "encoder_layers": 1,
        "d_model": 40,
        "encoder_ffn_dim": 32,
        "output_dim": width,
    }
    thinker["vision_config"] |= {
        "depth": 1,
        "hidden_size": 64,
        "intermediate_size": 8,
        "out_hidden_size": width,
    }
    thinker["text_config"] |= {
        "hidden_size": width,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": heads,
        "num_key_value_heads": cached_heads,
    }
    thinker["text_config"]["rope_scaling"]["mrope_section"] = [2, 3, 3]
    (folder / "config.json").write_text(json.dumps(config))
    torch.manual_seed(0)
    made = hf.Qwen2_5OmniThinkerForConditionalGeneration(
        hf.Qwen2_5OmniConfig.from_pretrained(folder).thinker_config
    )
    weights = {
        f"thinker.{name}": torch.randn_like(w) * 0.3 for name, w in made.state_dict().items()
    }
    save_file(weights | {"talker.codec_head.weight": torch.ones(1)}, folder / "model.safetensors")
    family = find(str(folder)).family()
    model = family.load(dtype=torch.float32)
    assert torch.equal(model.lm_head.weight, weights["thinker.lm_head.weight"])
    processor = hf.Qwen2_5OmniProcessor.from_pretrained(folder)
    assert_same_as_stock(family, model, processor, samples[:32_000])
