"""Whisper: a decoder that attends to an encoder's states for one 30 s window."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import torch
import transformers as hf
from torch import Tensor

from earvox.blocks import Block, Prefix
from earvox.languages import language_code
from earvox.models import onednn, whisper_encoder
from earvox.models.checkpoint import Checkpoint
from earvox.models.family import Attention, CacheShape, Heads
from earvox.models.mel import log_mel
from earvox.prompts import Prompter, WhisperPrompter, mel_frames
from earvox.vocabulary import Vocabulary

# For a prefix on a CPU, by the model's width. whisper-base and -small hardly notice a sample of
# their padding. whisper-tiny does, and the larger ones have not been measured.
PADDING_STRIDES = {512: 4, 768: 4}


class Whisper:
    encoder_batch = 1
    audio_token = 0
    checkpoint_prefix = ""
    audio_encoder = "model.encoder"
    decoder_layers = "model.decoder.layers"

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._checkpoint = checkpoint
        self._config = config = checkpoint.load(hf.WhisperConfig)
        generation = checkpoint.load(hf.GenerationConfig)
        tokenizer = checkpoint.load(hf.WhisperTokenizer)
        suppressed = generation.suppress_tokens or ()
        self.prompter: Prompter = WhisperPrompter(
            Vocabulary(tokenizer, "<|endoftext|>", config.vocab_size, suppressed),
            config.max_target_positions,
            {
                language_code(tag.strip("<|>")): token
                for tag, token in generation.lang_to_id.items()
            },
        )
        self.padding_stride = PADDING_STRIDES.get(config.d_model, 1)
        self.encoder_positions = config.max_source_positions
        heads = config.decoder_attention_heads
        # Where a checkpoint lists none, OpenAI's own code takes the upper half of the layers.
        upper = product(range(config.decoder_layers // 2, config.decoder_layers), range(heads))
        self.alignment_heads: Heads = getattr(generation, "alignment_heads", None) or list(upper)
        self.cache_shape = CacheShape(config.decoder_layers, heads, config.d_model // heads)

    def load(self, **options: Any) -> Any:
        model = self._checkpoint.load(hf.WhisperForConditionalGeneration, **options)
        onednn.speed_up(model.model.encoder)
        return model

    def encode(self, model: Any, blocks: Sequence[Block]) -> list[Tensor]:
        encoder = model.model.encoder
        weight = encoder.conv1.weight
        mel = log_mel(blocks, weight.shape[1], 2 * self.encoder_positions, weight.device)
        if onednn.suits(weight) and isinstance(encoder, hf.PreTrainedModel):
            strides = (self.padding_stride if isinstance(b, Prefix) else 1 for b in blocks)
            return [
                whisper_encoder.encode(encoder, own, mel_frames(block) // 2, stride)
                for own, block, stride in zip(mel, blocks, strides, strict=True)
            ]
        states = encoder(mel.to(weight.dtype))
        return list(getattr(states, "last_hidden_state", states))  # vLLM's is a bare tensor.

    def forward(self, model: Any, x: Tensor, attention: Attention) -> Tensor:
        decoder, heads = model.model.decoder, self.cache_shape.heads
        # A finished row idles on in its batch, possibly past the last position.
        last = self._config.max_target_positions - 1
        x = x + decoder.embed_positions.weight[attention.positions.clamp(max=last)]
        for index, layer in enumerate(decoder.layers):
            own, h = layer.self_attn, layer.self_attn_layer_norm(x)
            q, k, v = (
                p(h).unflatten(-1, (heads, -1)) for p in (own.q_proj, own.k_proj, own.v_proj)
            )
            x = attention.kept(index, x) + own.out_proj(attention.attend(index, q, k, v).flatten(1))
            x = x + self._listen(layer.encoder_attn, layer.encoder_attn_layer_norm(x), attention)
            x = x + layer.fc2(layer.activation_fn(layer.fc1(layer.final_layer_norm(x))))
        return decoder.layer_norm(x)

    def _listen(self, cross: Any, x: Tensor, attention: Attention) -> Tensor:
        """Cross-attention with the key and value weights applied on the query's side.

        A prefix is read by a few dozen tokens and then never again. Projecting its 1,500 states
        in every layer would cost more than they do, and take 24 times the memory at 12 layers.
        """
        _, heads, size = self.cache_shape
        keys, values = (p.weight.unflatten(0, (heads, size)) for p in (cross.k_proj, cross.v_proj))
        q = cross.q_proj(x).unflatten(-1, (heads, size)) * size**-0.5
        heard = attention.attend_audio(torch.einsum("nhs,hsd->nhd", q, keys))
        mixed = torch.einsum("nhd,hsd->nhs", heard, values).flatten(1)
        return cross.out_proj(mixed + cross.v_proj.bias)
