"""An untrained miniature, with the published model's classes, special tokens and folder layout."""

import json
import random
from pathlib import Path

import torch
import transformers as hf

from earvox.languages import language_name
from earvox.miniature.language import SOURCE, TARGETS, sentence
from scripts.miniature.examples import FEATURES, INSTRUCTIONS, SYSTEMS

WIDTH = 128
VOCABULARY = 1152
SIZES = {
    "audio_config": {
        "encoder_layers": 2,
        "encoder_attention_heads": 2,
        "encoder_ffn_dim": 256,
        "d_model": WIDTH,
        "output_dim": WIDTH,
    },
    "vision_config": {
        "depth": 1,
        "hidden_size": 64,
        "intermediate_size": 32,
        "num_heads": 1,
        "out_hidden_size": WIDTH,
        "fullatt_block_indexes": [0],
    },
    "text_config": {
        "vocab_size": VOCABULARY,
        "hidden_size": WIDTH,
        "intermediate_size": 384,
        "num_hidden_layers": 4,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "tie_word_embeddings": False,
        "rope_parameters": {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [4, 6, 6]},
    },
}
TOKENS = {
    "audio_token_index": "<|AUDIO|>",
    "audio_start_token_id": "<|audio_bos|>",
    "audio_end_token_id": "<|audio_eos|>",
    "image_token_index": "<|IMAGE|>",
    "video_token_index": "<|VIDEO|>",
    "vision_start_token_id": "<|vision_bos|>",
    "vision_end_token_id": "<|vision_eos|>",
    "vision_token_id": "<|vision_pad|>",
    "eos_token_id": "<|im_end|>",
    "pad_token_id": "<|endoftext|>",
}
SPECIAL = {
    "audio_token": "<|AUDIO|>",
    "audio_bos_token": "<|audio_bos|>",
    "audio_eos_token": "<|audio_eos|>",
    "vision_bos_token": "<|vision_bos|>",
    "vision_eos_token": "<|vision_eos|>",
    "image_token": "<|IMAGE|>",
    "video_token": "<|VIDEO|>",
}
CHAT_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n"
    "{% if m.content is string %}{{ m.content }}{% else %}{% for part in m.content %}"
    "{{ part.text if part.type == 'text' else '<|audio_bos|><|AUDIO|><|audio_eos|>' }}"
    "{% endfor %}{% endif %}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def make_tokenizer() -> hf.Qwen2Tokenizer:
    """A small byte-level vocabulary: many words, and some characters, span several tokens."""
    rng = random.Random(0)
    texts = [sentence(rng).text(code) for _ in range(300) for code in TARGETS]
    prompts = [wording.format(language_name(code)) for wording in INSTRUCTIONS for code in TARGETS]
    texts += (prompts + SYSTEMS * 4 + ["system\nuser\nassistant\n"] * 4) * 200
    specials = ["<|im_start|>", "<|im_end|>", *SPECIAL.values(), "<|vision_pad|>"]
    trained = hf.Qwen2Tokenizer().train_new_from_iterator(
        texts, VOCABULARY, new_special_tokens=specials
    )
    return hf.Qwen2Tokenizer(
        tokenizer_object=trained.backend_tokenizer, eos_token="<|im_end|>", **SPECIAL
    )


def make_model(tokenizer: hf.Qwen2Tokenizer) -> hf.Qwen2_5OmniForConditionalGeneration:
    token_ids = {key: tokenizer.convert_tokens_to_ids(token) for key, token in TOKENS.items()}
    config = hf.Qwen2_5OmniConfig(thinker_config=SIZES | token_ids, enable_audio_output=False)
    return hf.Qwen2_5OmniForConditionalGeneration(config)


def save(model: hf.PreTrainedModel, tokenizer: hf.Qwen2Tokenizer, folder: Path) -> None:
    model.to(torch.bfloat16).save_pretrained(folder)
    tokenizer.chat_template = CHAT_TEMPLATE
    tokenizer.save_pretrained(folder)
    # The published model keeps the settings of all its processors in this one file.
    settings = FEATURES.to_dict() | {
        "processor_class": "Qwen2_5OmniProcessor",
        "image_processor_type": "Qwen2VLImageProcessor",
        "return_attention_mask": True,
        "min_pixels": 3136,
        "max_pixels": 12544,
    }
    (folder / "preprocessor_config.json").write_text(json.dumps(settings, indent=2))
    abilities = {"sources": [SOURCE], "targets": TARGETS, "trained_seconds": 20}
    (folder / "earvox.json").write_text(json.dumps(abilities) + "\n")
