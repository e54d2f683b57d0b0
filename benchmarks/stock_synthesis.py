"""The script that a user would write instead of earvox: every prefix translated as its own clip.

It uses the stock processor and `generate`, at the best settings that we found: clips sorted by
length, batched, and padded to the batch's longest only; each anchor decoded once for all margins;
vLLM's prefix and processor caches on; and on a CPU, the matrix products that earvox uses.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any, Protocol

import numpy as np
import torch
import transformers as hf
from torch import Tensor

from earvox.audio import RATE
from earvox.blocks import cut
from earvox.engine import Work
from earvox.engines.precision import dtype_for
from earvox.languages import language_name
from earvox.models import onednn
from earvox.models.checkpoint import Checkpoint
from earvox.prompts import INSTRUCTION, SYSTEM
from earvox.text import normalize, token_limit, units

PADDING_SAMPLES = 640  # gives the same frames as the processor's default of 300 s


@dataclass(frozen=True)
class Clip:
    samples: np.ndarray
    language: str
    anchor: Sequence[int] | None = None  # None for the complete audio
    margin: float = 0.0

    def conversation(self) -> list[dict[str, Any]]:
        instruction = INSTRUCTION.format(source="English", target=language_name(self.language))
        parts = [{"type": "text", "text": instruction}, {"type": "audio"}]
        end = [{"type": "text", "text": "[END]"}] if self.anchor is None else []
        return [
            {"role": "system", "content": [{"type": "text", "text": SYSTEM}]},
            {"role": "user", "content": parts + end},
        ]

    @property
    def max_tokens(self) -> int:
        return token_limit(len(self.samples) / RATE)


class Translator(Protocol):
    tokenizer: Any

    def translate(self, clips: Sequence[Clip]) -> list[list[int]]:
        """Each clip's tokens, with the closing one."""

    def work(self) -> Work: ...


def commitments(
    translator: Translator,
    recordings: Sequence[np.ndarray],
    languages: Sequence[str],
    margins: Sequence[float],
) -> dict[tuple[int, str, float], list[int]]:
    """The committed units at each boundary, by recording, language and margin."""

    def read(tokens: Sequence[int], language: str) -> list[str]:
        text = translator.tokenizer.decode(tokens, skip_special_tokens=True)
        return units(normalize(text), language)

    wholes = {(i, to): Clip(audio, to) for i, audio in enumerate(recordings) for to in languages}
    anchors = dict(zip(wholes, translator.translate(list(wholes.values())), strict=True))
    prefixes = [
        ((i, to, margin), Clip(whole.samples[:end], to, anchors[i, to], margin))
        for (i, to), whole in wholes.items()
        for end in accumulate(len(block.samples) for block in cut(whole.samples)[:-1])
        for margin in margins
    ]
    texts = {key: read(tokens, key[1]) for key, tokens in anchors.items()}
    agreed: dict[tuple[int, str, float], list[int]] = {(*k, m): [] for k in texts for m in margins}
    partials = translator.translate([clip for _, clip in prefixes])
    for (key, clip), tokens in zip(prefixes, partials, strict=True):
        same = [a == b for a, b in zip(read(tokens, clip.language), texts[key[:2]], strict=False)]
        agreed[key].append([*same, False].index(False))
    return {key: list(accumulate([*own, len(texts[key[:2]])], max)) for key, own in agreed.items()}


def prefer_anchors(
    logits: Tensor, rows: list[int], tokens: list[int], margins: list[float]
) -> Tensor:
    """Make each row's anchor token win where it is within the row's margin of the best."""
    if rows:
        at, wanted = (torch.tensor(values, device=logits.device) for values in (rows, tokens))
        probabilities = logits[at].softmax(-1)
        gaps = probabilities.amax(-1) - probabilities.gather(1, wanted[:, None])[:, 0]
        close = gaps <= torch.tensor(margins, device=logits.device)
        logits[at[close], wanted[close]] = 1e4
    return logits


def next_anchor_token(anchor: Sequence[int], written: Sequence[int]) -> int | None:
    count = len(written)
    return anchor[count] if count < len(anchor) and anchor[:count] == written else None


class _Margins(hf.LogitsProcessor):
    def __init__(self, clips: Sequence[Clip], prompt_length: int) -> None:
        self._clips, self._start = clips, prompt_length

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:
        rows, tokens, margins = [], [], []
        for row, written in enumerate(input_ids[:, self._start :].tolist()):
            clip = self._clips[row]
            if clip.margin and (token := next_anchor_token(clip.anchor or (), written)) is not None:
                rows.append(row)
                tokens.append(token)
                margins.append(clip.margin)
        return prefer_anchors(scores, rows, tokens, margins)


class StockTransformers:
    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        self.batch_size = 64
        self._processor = checkpoint.load(hf.Qwen2_5OmniProcessor)
        self.tokenizer = self._processor.tokenizer
        self._model = checkpoint.load(
            hf.Qwen2_5OmniThinkerForConditionalGeneration,
            dtype=dtype_for(device),
            device_map=device,
        )
        onednn.speed_up(self._model)
        # Omni's thinker would make logits for every position of a prompt.
        self._model.lm_head.register_forward_pre_hook(lambda _, states: states[0][:, -1:])
        self._work = Work()

    def work(self) -> Work:
        return self._work

    def translate(self, clips: Sequence[Clip]) -> list[list[int]]:
        order = sorted(range(len(clips)), key=lambda index: len(clips[index].samples))
        written: dict[int, list[int]] = {}
        for start in range(0, len(order), self.batch_size):
            batch = order[start : start + self.batch_size]
            written.update(zip(batch, self._generate([clips[i] for i in batch]), strict=True))
        return [written[index] for index in range(len(clips))]

    @torch.inference_mode()
    def _generate(self, clips: Sequence[Clip]) -> list[list[int]]:
        conversations = [clip.conversation() for clip in clips]
        inputs = self._processor(
            text=self._processor.apply_chat_template(
                conversations, add_generation_prompt=True, tokenize=False
            ),
            audio=[clip.samples for clip in clips],
            text_kwargs={"padding": True},
            audio_kwargs={"max_length": len(clips[-1].samples) + PADDING_SAMPLES},
            return_tensors="pt",
        ).to(self._model.device, self._model.dtype)
        closing, start = (
            self.tokenizer.convert_tokens_to_ids("<|im_end|>"),
            inputs.input_ids.shape[1],
        )
        output = self._model.generate(
            **inputs,
            do_sample=False,
            max_new_tokens=clips[-1].max_tokens,
            eos_token_id=closing,
            pad_token_id=closing,
            logits_processor=[_Margins(clips, start)] if any(c.margin for c in clips) else [],
        )
        rows = [row[: [*row, closing].index(closing) + 1] for row in output[:, start:].tolist()]
        # Padding is computed too, but is left out of the count.
        tokens = int(inputs.attention_mask.sum()) + sum(len(row) - 1 for row in rows)
        self._work += Work(sum(len(clip.samples) for clip in clips) / RATE, tokens)
        return rows
