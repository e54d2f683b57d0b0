"""What a model family gives the engines."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from torch import Tensor

from earvox.blocks import Block
from earvox.prompts import Prompter

Heads = Sequence[tuple[int, int]]  # each a layer, and a head of it


class Attention(Protocol):
    """One forward pass, as its engine lays it out: the new tokens of many rows, packed."""

    positions: Tensor  # (tokens,)

    def attend(self, layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """Causal attention over each row's cache. All are (tokens, heads, head size)."""

    def kept(self, layer: int, x: Tensor) -> Tensor:
        """Those of the tokens' states for which that layer's `attend` answers."""

    def attend_audio(self, q: Tensor) -> Tensor:
        """Attention with each row's encoder states as keys and values. `q` is already scaled."""


class CacheShape(NamedTuple):
    layers: int
    heads: int
    head_size: int


class Family(Protocol):
    """A checkpoint's configuration and tokenizer. It holds no weights: engines do."""

    prompter: Prompter
    cache_shape: CacheShape
    audio_token: int  # stands at each position that audio takes
    encoder_positions: int  # states that the decoder cross-attends to; 0 if audio is in the prompt
    alignment_heads: Heads  # those of its cross-attention that follow the speech
    checkpoint_prefix: str  # what a module's name starts with in the checkpoint, and so in vLLM
    decoder_layers: str  # the module whose projections an adapter may change
    audio_encoder: str  # the module that `encode` runs
    encoder_batch: int  # how many blocks to encode at once on a CPU

    def load(self, **options: Any) -> Any:
        """The transformers model."""

    def encode(self, model: Any, blocks: Sequence[Block]) -> list[Tensor]:
        """Each block's encoder states, by the transformers model or by vLLM's."""

    def forward(self, model: Any, x: Tensor, attention: Attention) -> Tensor:
        """The decoder's last hidden states for packed input embeddings."""
