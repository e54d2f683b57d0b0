"""Qwen2.5-Omni's thinker: audio tokens among the text's, in a Qwen2 decoder."""

from collections.abc import Sequence
from typing import Any

import torch
import transformers as hf
from torch import Tensor
from torch.nn.functional import pad
from torch.utils.checkpoint import checkpoint as recompute
from transformers.models.qwen2_5_omni.modeling_qwen2_5_omni import Qwen2_5OmniAudioEncoder

from earvox.blocks import Block
from earvox.models import omni_tower
from earvox.models.checkpoint import Checkpoint
from earvox.models.family import Attention, CacheShape, Heads
from earvox.models.mel import log_mel
from earvox.prompts import ChatPrompter, Prompter, audio_tokens, mel_frames
from earvox.vocabulary import Vocabulary

# The published processor pads to 300 s. This much silence gives the same frames and floor.
PADDING_FRAMES = 4
# A training pass over more than 2,400 of the 7B's tokens computes each MLP again for its gradient,
# since those are two thirds of what it would keep, and a GPU of 40 GB has no room for them.
MOST_KEPT_VALUES = 2400 * 3584


class Omni:
    encoder_batch = 32
    encoder_positions = 0
    alignment_heads: Heads = ()
    checkpoint_prefix = "thinker."
    audio_encoder = "audio_tower"
    decoder_layers = "model.layers"

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._config = checkpoint.load(hf.Qwen2_5OmniConfig).thinker_config
        text = self._config.text_config
        tokenizer = checkpoint.load(hf.Qwen2Tokenizer)
        vocabulary = Vocabulary(tokenizer, "<|im_end|>", text.vocab_size)
        self.prompter: Prompter = ChatPrompter(vocabulary, text.max_position_embeddings)
        self.audio_token = vocabulary.special("<|AUDIO|>")
        head_size = text.hidden_size // text.num_attention_heads
        self.cache_shape = CacheShape(text.num_hidden_layers, text.num_key_value_heads, head_size)

    def load(self, **options: Any) -> Any:
        thinker = self._checkpoint.load(
            hf.Qwen2_5OmniThinkerForConditionalGeneration, config=self._config, **options
        )
        del thinker.visual
        return thinker

    def load_tower(self, **options: Any) -> Any:
        """The audio tower alone, as a model that `encode` takes."""
        tower = self._checkpoint.load(
            Qwen2_5OmniAudioEncoder,
            config=self._config.audio_config,
            key_mapping={r"^thinker\.audio_tower\.": ""},
            **options,
        )
        return torch.nn.ModuleDict({self.audio_encoder: tower}).requires_grad_(False)

    def encode(self, model: Any, blocks: Sequence[Block]) -> list[Tensor]:
        weight = model.audio_tower.conv1.weight
        frames = [mel_frames(block) for block in blocks]
        mels = log_mel(blocks, weight.shape[1], max(frames) + PADDING_FRAMES, weight.device)
        chunks = [
            chunk
            for mel, count in zip(mels.to(weight.dtype), frames, strict=True)
            for chunk in mel[:, :count].split(omni_tower.CHUNK_FRAMES, dim=1)
        ]
        lengths = [chunk.shape[1] for chunk in chunks]
        longest = max(lengths)
        padded = torch.stack([pad(chunk, (0, longest - chunk.shape[1])) for chunk in chunks])
        tokens = omni_tower.encode(
            model.audio_tower, padded, torch.tensor(lengths).to(weight.device)
        )
        return list(tokens.split([audio_tokens(count) for count in frames]))

    def forward(self, model: Any, x: Tensor, attention: Attention) -> Tensor:
        decoder, size = model.model, self.cache_shape.head_size
        # With no images the three axes of Omni's rotary positions are equal: plain RoPE.
        angles = attention.positions[:, None, None] * decoder.rotary_emb.inv_freq.float()
        cos, sin = angles.cos().to(x.dtype), angles.sin().to(x.dtype)
        cos, sin = torch.cat([cos, cos], -1), torch.cat([-sin, sin], -1)
        for index, layer in enumerate(decoder.layers):
            projections, h = layer.self_attn, layer.input_layernorm(x)
            q, k, v = (
                project(h).unflatten(-1, (-1, size))
                for project in (projections.q_proj, projections.k_proj, projections.v_proj)
            )
            q, k = (torch.addcmul(t * cos, t.roll(size // 2, -1), sin) for t in (q, k))
            mixed = attention.attend(index, q, k, v).flatten(1)
            x = attention.kept(index, x) + projections.o_proj(mixed)
            h = layer.post_attention_layernorm(x)
            recomputed = torch.is_grad_enabled() and h.numel() > MOST_KEPT_VALUES
            x = x + (recompute(layer.mlp, h, use_reentrant=False) if recomputed else layer.mlp(h))
        return decoder.norm(x)
