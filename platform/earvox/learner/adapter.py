"""A model with an adapter in training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import peft
import torch
from torch import Tensor

from earvox.blocks import TOKEN_SAMPLES, Block
from earvox.engines.lora import trained_modules
from earvox.learner.learner import Learner, MakeOptimizer, Pass
from earvox.learner.loss import PackedLoss
from earvox.models.family import Family
from earvox.prompts import Pair
from earvox.training.examples import Example, lesson_without_audio
from earvox.training.packing import pack
from earvox.training.plan import Plan
from earvox.training.rows import Row, RowMaker, encoded_blocks


class AdapterLearner(Learner[Example]):
    def __init__(
        self, family: Family, model: Any, plan: Plan, make_optimizer: MakeOptimizer
    ) -> None:
        self.family, self._plan, self._dtype = family, plan, model.dtype
        self._rows = RowMaker(family.prompter, plan.protocol, plan.delays)
        self._state_size = model.get_input_embeddings().embedding_dim
        model.set_submodule(family.audio_encoder, torch.nn.Identity())  # Its states are stored.
        torch.manual_seed(plan.seed)
        config = peft.LoraConfig(
            r=plan.rank, lora_alpha=plan.alpha, target_modules=trained_modules(family)
        )
        peft.get_peft_model(model, config)  # It changes the model in place.
        parameters = {n.replace(".default.", "."): p for n, p in model.named_parameters()}
        super().__init__(parameters, plan, make_optimizer(PackedLoss(family, model)))

    def _pass(self, examples: Sequence[Example]) -> Pass:
        prompter, plan = self.family.prompter, self._plan
        chains, states = [], dict[Block, Tensor]()
        for mark, example in enumerate(examples):
            lesson = lesson_without_audio(
                example.pair, example.deltas, example.samples, plan.block_seconds, mark
            )
            chains.append(self._rows(lesson, example.rng(plan.seed)))
            stored = torch.frombuffer(bytearray(example.states), dtype=self._dtype)
            parts = stored.view(-1, self._state_size).split(list(example.state_counts))
            states.update(zip(encoded_blocks(prompter, lesson.blocks), parts, strict=True))
        packed = pack(chains, prompter.width)
        return Pass((packed, states), len(packed.labels), len(packed.tokens))

    def _idle_pass(self) -> Pass:
        prompter, silence = self.family.prompter, Block(np.zeros(TOKEN_SAMPLES, np.float32))
        prompt = prompter.single_turn(Pair("en", "en"), [silence], final=True)
        row = Row((*prompt, prompter.vocabulary.closing), learned=1)
        return Pass((pack([[row]], prompter.width), {silence: torch.zeros(1, self._state_size)}))
