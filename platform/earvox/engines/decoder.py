"""A transformers decoder run over a pool of key-value states that prompts share."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor

from earvox.blocks import Block
from earvox.engines.attention import Decoding, Prefill, Span
from earvox.engines.encoder import CachedEncoder
from earvox.engines.prefix_cache import PADDING, PrefixCache
from earvox.models.family import Family, Heads
from earvox.prompts import Prompt
from earvox.records import BASE

SPAN_TOKENS = 64  # Short spans skip most of the attention that a causal mask would throw away.
PASS_TOKENS = {"cpu": 2048, "cuda": 16384}
CPU_POOL_BYTES = 2**30
GPU_POOL_SHARE = 0.4  # of free memory; decoding copies up to half the pool again
POOL_TOKENS = 2**17


class Decoder:
    def __init__(self, family: Family, model: Any, pool_tokens: int | None = None) -> None:
        self._family, self._model = family, model
        self._embed, self._head = model.get_input_embeddings(), model.get_output_embeddings()
        weight = self._embed.weight
        self.device = weight.device
        self.encoder = CachedEncoder(family, model, self.device)
        self.adapter = BASE  # the active one, whose states no other may reuse
        self.tokens = 0  # computed so far
        self.cache = PrefixCache(pool_tokens or self._pool_tokens(weight), family.prompter.width)
        layers, heads, size = family.cache_shape
        self._pool = weight.new_empty(layers, self.cache.capacity + 1, 2, heads, size)
        self._pool[:, PADDING] = 0
        self._masked = torch.tensor(family.prompter.vocabulary.masked, device=self.device)

    def _pool_tokens(self, weight: Tensor) -> int:
        token_bytes = 2 * int(np.prod(self._family.cache_shape)) * weight.element_size()
        if self.device.type == "cpu":
            fitting = min(POOL_TOKENS, CPU_POOL_BYTES // token_bytes)
        else:
            free = torch.cuda.mem_get_info(self.device)[0]
            fitting = min(8 * POOL_TOKENS, int(GPU_POOL_SHARE * free) // token_bytes)
        return max(fitting, self._family.prompter.context_tokens)

    def logits(self, hidden: Tensor) -> Tensor:
        if hidden.dtype == torch.float32 or not hidden.is_cuda:
            logits = self._head(hidden).float()
        else:  # In bfloat16, margins would move in steps of 1/8.
            logits = torch.mm(hidden, self._head.weight.T, out_dtype=torch.float32)
        return logits.index_fill_(1, self._masked, -torch.inf)

    def read(self, prompts: Sequence[Prompt], wanted: Sequence[int]) -> Tensor:
        """The hidden states of each prompt's last `wanted` positions, in a row."""
        return self._prefill(prompts, wanted)[0]

    def attention(self, prompts: Sequence[Prompt], wanted: Sequence[int]) -> Tensor:
        """As `read`, but how much the alignment heads attend to each of the encoder's states."""
        return self._prefill(prompts, wanted, self._family.alignment_heads)[0]

    def start(self, prompts: Sequence[Prompt]) -> tuple[Tensor, Callable[[list[int]], Decoding]]:
        """Each prompt's last hidden state, and a way to go on with some of the rows."""
        hidden, slots, audio = self._prefill(prompts, [1] * len(prompts))
        return hidden, lambda rows: Decoding(
            self._pool, [slots[row] for row in rows], audio and [audio[row] for row in rows]
        )

    def step(self, decoding: Decoding, tokens: Tensor) -> Tensor:
        hidden = self._family.forward(self._model, self._embed(tokens), decoding)
        decoding.advance()
        self.tokens += len(tokens)
        return hidden

    def _prefill(
        self, prompts: Sequence[Prompt], wanted: Sequence[int], watched: Heads = ()
    ) -> tuple[Tensor, list[np.ndarray], list[Tensor]]:
        try:
            placements = [self.cache.place(prompt, self.adapter) for prompt in prompts]
            slots = [placement.slots for placement in placements]
            starts = [
                min(p.known, len(p.slots) - n) for p, n in zip(placements, wanted, strict=True)
            ]
            inputs = self._inputs(prompts, starts, slots)
            audio = self._attended(prompts)
            kept: list[list[Tensor]] = [[] for _ in prompts]
            for spans in self._passes(starts, slots):
                x = torch.cat([inputs[r][a - starts[r] : b - starts[r]] for r, a, b in spans])
                due = [min(b - a, b - len(slots[r]) + wanted[r]) for r, a, b in spans]
                counts = [max(1, count) for count in due]
                attention = Prefill(self._pool, spans, counts, slots, audio, watched)
                hidden = self._family.forward(self._model, x, attention)
                hidden = torch.cat(attention.looked, 1).float().mean(1) if watched else hidden
                self.tokens += len(x)
                for span, count, part in zip(spans, due, hidden.split(counts), strict=True):
                    kept[span.row] += [part] * (count > 0)
        except BaseException:
            self.cache.clear()  # Slots were claimed and not filled.
            raise
        return torch.cat([part for row in kept for part in row]), slots, audio

    def _attended(self, prompts: Sequence[Prompt]) -> list[Tensor]:
        """Each prompt's encoder states, if the decoder cross-attends to them."""
        if not self._family.encoder_positions:
            return []
        return self.encoder([i for prompt in prompts for i in prompt if isinstance(i, Block)])

    def _inputs(
        self, prompts: Sequence[Prompt], starts: list[int], slots: list[np.ndarray]
    ) -> Sequence[Tensor]:
        """Each prompt's embeddings from its start on. No start lies inside a block."""
        width, audio_token = self._family.prompter.width, self._family.audio_token
        counts = [len(row) - start for row, start in zip(slots, starts, strict=True)]
        tokens: list[int] = []
        blocks: list[Block] = []
        audio_at: list[int] = []
        for prompt, count in zip(prompts, counts, strict=True):
            first = len(prompt)
            while count > 0:
                first -= 1
                item = prompt[first]
                count -= width(item) if isinstance(item, Block) else 1
            for item in prompt[first:]:
                if isinstance(item, Block):
                    blocks.append(item)
                    audio_at += range(len(tokens), len(tokens) + width(item))
                    tokens += [audio_token] * width(item)
                else:
                    tokens.append(item)
        x = self._embed(torch.from_numpy(np.array(tokens)).to(self.device))
        if blocks:
            at = torch.from_numpy(np.array(audio_at)).to(self.device)
            x.index_copy_(0, at, torch.cat(self.encoder(blocks)))
        return x.split(counts)

    def _passes(self, starts: list[int], slots: list[np.ndarray]) -> Iterator[list[Span]]:
        """In order of their starts, so that no span comes before one whose states it reads."""
        spans = [
            Span(row, start, end)
            for row, first in enumerate(starts)
            for start, end in _even_parts(first, len(slots[row]))
        ]
        batch: list[Span] = []
        longest = 0
        for span in sorted(spans, key=lambda span: span.start):
            # Besides its queries, a span costs a copy of the states that it reads.
            cost = max(span.end - span.start, span.end // 16)
            if batch and (len(batch) + 1) * max(longest, cost) > PASS_TOKENS[self.device.type]:
                yield batch
                batch, longest = [], 0
            batch.append(span)
            longest = max(longest, cost)
        yield batch


def _even_parts(start: int, end: int) -> Iterator[tuple[int, int]]:
    """A pass pads its spans to the longest, so a short remainder would cost a full one."""
    count = -(-(end - start) // SPAN_TOKENS)
    return pairwise(start + (end - start) * part // max(count, 1) for part in range(count + 1))
