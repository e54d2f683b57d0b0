"""What a user would write instead of earvox: the transformers Trainer with PEFT and DeepSpeed.

It has the best settings that we found: rows grouped by length, audio padded to the batch's longest
clip only and decoded beforehand, and no gradient through the frozen tower.
"""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import peft
import torch
import transformers as hf
from transformers.trainer_pt_utils import LengthGroupedSampler

from earvox.engines.lora import trained_modules
from earvox.languages import language_name
from earvox.learner.optimizers import BUCKET_ELEMENTS
from earvox.models.checkpoint import Checkpoint
from earvox.prompts import INSTRUCTION, MULTI_TURN, SYSTEM
from earvox.training.plan import Plan
from earvox.training.rows import Lesson
from stock_synthesis import PADDING_SAMPLES

AUDIO = "<|audio_bos|><|AUDIO|><|audio_eos|>"
IGNORED = -100
LARGE_ROWS = 4 + 4 * torch.cuda.is_available()  # that fit one pass of a model above the miniature


@dataclass(frozen=True)
class TextRow:
    parts: list[tuple[str, bool]]  # text, and whether it has a loss
    clips: list[np.ndarray]


def rows(lesson: Lesson, protocol: str) -> Iterator[TextRow]:
    source, target = map(language_name, lesson.pair)
    instruction = INSTRUCTION.format(source=source, target=target)
    opening = f"<|im_start|>system\n{SYSTEM}<|im_end|>\n<|im_start|>user\n{instruction}"
    parts, clips, committed = [], [], ""
    for block, delta in lesson.steps():
        clips.append(block.samples)
        end = "[END]" * (len(clips) == len(lesson.blocks))
        question = f"{AUDIO}{end}<|im_end|>\n<|im_start|>assistant\n"
        answer = f"{delta or ''}<|im_end|>", delta is not None
        parts += [(("\n<|im_start|>user\n" if parts else opening) + question, False), answer]
        if protocol != MULTI_TURN and delta is not None:
            prompt = [(opening + question, False), (committed, False)]
            yield TextRow([*prompt, answer], [np.concatenate(clips)])
            committed += delta
    if protocol == MULTI_TURN:
        yield TextRow(parts, clips)


class Collator:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self._processor = checkpoint.load(hf.Qwen2_5OmniProcessor)
        self.positions = 0

    def __call__(self, batch: Sequence[TextRow]) -> dict[str, Any]:
        clips, tokenizer = [clip for row in batch for clip in row.clips], self._processor.tokenizer
        heard = self._processor.feature_extractor(
            clips,
            sampling_rate=16_000,
            max_length=max(map(len, clips)) + PADDING_SAMPLES,
            return_attention_mask=True,
            return_tensors="pt",
        )
        widths = iter(((heard.attention_mask.sum(1) + 1) // 4).tolist())
        sequences, labels = [], []
        for row in batch:
            texts = [
                text.replace("<|AUDIO|>", "<|AUDIO|>" * next(widths)) if AUDIO in text else text
                for text, _ in row.parts
            ]
            parts = zip(
                tokenizer(texts, add_special_tokens=False).input_ids, row.parts, strict=True
            )
            marked = [(token, learned) for tokens, (_, learned) in parts for token in tokens]
            sequences.append(torch.tensor([token for token, _ in marked]))
            labels.append(
                torch.tensor([token if learned else IGNORED for token, learned in marked])
            )
        pad = torch.nn.utils.rnn.pad_sequence
        self.positions += sum(map(len, sequences))
        return {
            "input_ids": pad(sequences, True, tokenizer.pad_token_id),
            "attention_mask": pad([torch.ones_like(tokens) for tokens in sequences], True),
            "labels": pad(labels, True, IGNORED),
            "input_features": heard.input_features,
            "feature_attention_mask": heard.attention_mask,
        }


def adapted(checkpoint: Checkpoint, plan: Plan, dtype: torch.dtype) -> Any:
    model = checkpoint.load(hf.Qwen2_5OmniThinkerForConditionalGeneration, dtype=dtype)
    model.config.use_cache = model.config.text_config.use_cache = False
    targets = trained_modules(checkpoint.family())
    torch.manual_seed(plan.seed)
    config = peft.LoraConfig(r=plan.rank, lora_alpha=plan.alpha, target_modules=targets)
    return peft.get_peft_model(model, config)


def trainer(
    model: Any, collator: Collator, data: list[TextRow], worker_rows: int, epochs: int, zero: bool
) -> hf.Trainer:
    passes = -(-worker_rows // LARGE_ROWS) if model.config.text_config.num_hidden_layers > 4 else 1

    class Grouped(hf.Trainer):
        def _get_train_sampler(self, *_: Any) -> Any:
            lengths = [sum(map(len, row.clips)) for row in data]
            return LengthGroupedSampler(worker_rows // passes, lengths=lengths)

    config = {
        "train_micro_batch_size_per_gpu": "auto",
        "gradient_accumulation_steps": "auto",
        "gradient_clipping": "auto",
        "bf16": {"enabled": "auto"},
        "zero_optimization": {"stage": 2, "reduce_bucket_size": BUCKET_ELEMENTS},
    }
    arguments = hf.TrainingArguments(
        tempfile.gettempdir(),
        per_device_train_batch_size=worker_rows // passes,
        gradient_accumulation_steps=passes,
        num_train_epochs=epochs,
        bf16=torch.cuda.is_available(),
        ddp_backend="nccl" if torch.cuda.is_available() else "gloo",
        deepspeed=config if zero else None,
        optim="adamw_torch",
        save_strategy="no",
        logging_strategy="no",
        disable_tqdm=True,
        remove_unused_columns=False,
        dataloader_pin_memory=False,
    )
    made = Grouped(model, arguments, collator, data)
    made.remove_callback(hf.PrinterCallback)
    return made
