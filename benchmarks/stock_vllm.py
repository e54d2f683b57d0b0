"""The stock synthesis script's translator on vLLM. See stock_synthesis.py."""

import os
from collections.abc import Sequence
from typing import Any

import transformers as hf
from torch import Tensor
from vllm import SamplingParams
from vllm.v1.sample.logits_processor import LogitsProcessor
from vllm.v1.sample.logits_processor.builtin import process_dict_updates

from earvox.audio import RATE
from earvox.engine import Work
from earvox.engines.vllm_settings import start
from earvox.models.checkpoint import Checkpoint
from earvox.prompts import HOP
from stock_synthesis import PADDING_SAMPLES, Clip, next_anchor_token, prefer_anchors


class Margins(LogitsProcessor):
    def __init__(self, *_: Any) -> None:
        self._rows: dict[int, tuple[dict[str, Any], list[int]]] = {}

    def is_argmax_invariant(self) -> bool:
        return False

    def update_state(self, batch_update: Any) -> None:
        def state(params: SamplingParams, _: Any, written: list[int]) -> Any:
            return (params.extra_args, written) if params.extra_args else None

        process_dict_updates(self._rows, batch_update, state)

    def apply(self, logits: Tensor) -> Tensor:
        rows, tokens, margins = [], [], []
        for row, (extra, written) in self._rows.items():
            if (token := next_anchor_token(extra["anchor"], written)) is not None:
                rows.append(row)
                tokens.append(token)
                margins.append(extra["margin"])
        return prefer_anchors(logits, rows, tokens, margins)


class StockVllm:
    def __init__(self, checkpoint: Checkpoint, device: str) -> None:
        os.environ["VLLM_USE_V2_MODEL_RUNNER"] = "0"  # `Margins` has the first runner's interface.
        self._processor = checkpoint.load(hf.Qwen2_5OmniProcessor)
        self.tokenizer = self._processor.tokenizer
        self._llm = start(
            checkpoint,
            checkpoint.family(),
            device,
            mm_processor_cache_gb=4,
            limit_mm_per_prompt={"audio": 1, "image": 0, "video": 0},
            logits_processors=[Margins],
        )
        self._work = Work()
        self._llm.apply_model(
            lambda model: model.audio_tower.register_forward_pre_hook(self._count_audio)
        )

    def _count_audio(self, _: Any, arguments: tuple[Tensor, ...]) -> None:
        self._work += Work(audio_seconds=arguments[0].shape[-1] * HOP / RATE)

    def work(self) -> Work:
        return self._work

    def translate(self, clips: Sequence[Clip]) -> list[list[int]]:
        closing = self.tokenizer.convert_tokens_to_ids("<|im_end|>")
        texts = self._processor.apply_chat_template(
            [clip.conversation() for clip in clips], add_generation_prompt=True, tokenize=False
        )
        prompts = [
            {
                "prompt": text,
                "multi_modal_data": {"audio": (clip.samples, RATE)},
                "mm_processor_kwargs": {"audio_kwargs": {"max_length": _padded(clip)}},
            }
            for text, clip in zip(texts, clips, strict=True)
        ]
        params = [
            SamplingParams(
                temperature=0,
                max_tokens=clip.max_tokens,
                stop_token_ids=[closing],
                detokenize=False,
                extra_args={"anchor": clip.anchor, "margin": clip.margin} if clip.margin else None,
            )
            for clip in clips
        ]
        outputs = self._llm.generate(prompts, params, use_tqdm=False)
        rows = [list(output.outputs[0].token_ids) for output in outputs]
        prefilled = sum(len(o.prompt_token_ids) - o.num_cached_tokens for o in outputs)
        self._work += Work(tokens=prefilled + sum(len(row) - 1 for row in rows))
        return rows


def _padded(clip: Clip) -> int:
    """To whole blocks, since vLLM builds a processor for each distinct setting."""
    return -(-(len(clip.samples) + PADDING_SAMPLES) // (2 * RATE)) * 2 * RATE + PADDING_SAMPLES
