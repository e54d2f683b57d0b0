"""A model with an adapter in training."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import peft
import torch
from torch import Tensor

from earvox.blocks import TOKEN_SAMPLES, Block
from earvox.engines.lora import trained_modules
from earvox.errors import UserError
from earvox.learner.loss import PackedLoss, States
from earvox.learner.optimizers import MOMENTS, WEIGHT, Optimizer, summed
from earvox.models.family import Family
from earvox.prompts import Pair
from earvox.training.examples import Example, lesson_without_audio
from earvox.training.packing import Pack, pack
from earvox.training.plan import Plan
from earvox.training.rows import Row, RowMaker, encoded_blocks

Passes = Sequence[Sequence[Example]]  # one worker's part of an update


@dataclass(frozen=True)
class Progress:
    update: int  # how many are done
    loss: float
    learning_rate: float
    supervised_tokens: int
    positions: int


class Learner:
    def __init__(
        self,
        family: Family,
        model: Any,
        plan: Plan,
        make_optimizer: Callable[[PackedLoss], Optimizer],
    ) -> None:
        self._family, self._plan = family, plan
        self._rows = RowMaker(family.prompter, plan.protocol, plan.delays)
        self._device, self._dtype = model.device, model.dtype
        self._state_size = model.get_input_embeddings().embedding_dim
        model.set_submodule(family.audio_encoder, torch.nn.Identity())  # Its states are stored.
        torch.manual_seed(plan.seed)
        config = peft.LoraConfig(
            r=plan.rank, lora_alpha=plan.alpha, target_modules=trained_modules(family)
        )
        peft.get_peft_model(model, config)  # It changes the model in place.
        self._parameters = {
            name.replace(".default.", "."): parameter
            for name, parameter in model.named_parameters()
            if parameter.requires_grad
        }
        self._optimizer = make_optimizer(PackedLoss(family, model))
        self.done = 0  # updates

    def learn(self, passes: Passes) -> Progress:
        """One update, on the mean loss over all workers' supervised tokens."""
        rate = self._plan.learning_rate_at(self.done)
        loss, supervised, positions = self._update(passes, rate)
        self.done += 1
        if not math.isfinite(loss):
            raise UserError(
                f"the loss is {loss} at update {self.done}; lower --learning-rate, with a new --out"
            )
        return Progress(self.done, loss, rate, supervised, positions)

    def _update(self, passes: Passes, rate: float) -> tuple[float, int, int]:
        for group in self._optimizer.adam.param_groups:
            group["lr"] = rate
        packs = [self._pack(examples) if examples else None for examples in passes]
        counts = [(len(p[0].labels), len(p[0].tokens)) if p else (0, 0) for p in packs]
        supervised, positions = summed(torch.tensor(counts, device=self._device).sum(0)).tolist()
        total = torch.zeros((), device=self._device)
        for packed in packs:
            # Workers meet in every pass, so one without chains makes a pass that adds nothing.
            loss = self._optimizer.loss(*(packed or self._idle_pack()), self._device)
            loss = loss * (1 / supervised if packed else 0)
            self._optimizer.backward(loss)
            total += loss.detach()
        return summed(total).item(), supervised, positions

    def _pack(self, examples: Sequence[Example]) -> tuple[Pack, States]:
        prompter, plan = self._family.prompter, self._plan
        chains, states = [], dict[Block, Tensor]()
        for mark, example in enumerate(examples):
            lesson = lesson_without_audio(
                example.pair, example.deltas, example.samples, plan.block_seconds, mark
            )
            chains.append(self._rows(lesson, example.rng(plan.seed)))
            stored = torch.frombuffer(bytearray(example.states), dtype=self._dtype)
            parts = stored.view(-1, self._state_size).split(list(example.state_counts))
            states.update(zip(encoded_blocks(prompter, lesson.blocks), parts, strict=True))
        return pack(chains, prompter.width), states

    def _idle_pack(self) -> tuple[Pack, States]:
        prompter, silence = self._family.prompter, Block(np.zeros(TOKEN_SAMPLES, np.float32))
        prompt = prompter.single_turn(Pair("en", "en"), [silence], final=True)
        row = Row((*prompt, prompter.vocabulary.closing), learned=1)
        return pack([[row]], prompter.width), {silence: torch.zeros(1, self._state_size)}

    def weights(self) -> dict[str, Tensor]:
        """The adapter. Every worker has to call this, and `state` too."""
        return {name: self._read(name, WEIGHT) for name in self._parameters}

    def state(self) -> dict[str, Tensor]:
        parts = (WEIGHT, *MOMENTS)
        state = {f"{p}/{name}": self._read(name, p) for p in parts for name in self._parameters}
        return state | {"updates": torch.tensor(self.done)}

    def _read(self, name: str, part: str) -> Tensor:
        return self._optimizer.read(self._parameters[name], part).to("cpu", copy=True)

    def restore(self, state: Mapping[str, Tensor], passes: int) -> None:
        """Updates at a rate of 0 make the optimizer's state exist, and then pass the weights on."""
        self.done = int(state["updates"])
        for _ in range(2):
            self._update([[]] * passes, rate=0)
            for name, parameter in self._parameters.items():
                for part in (WEIGHT, *MOMENTS):
                    self._optimizer.write(parameter, part, state[f"{part}/{name}"].to(self._device))
        for moments in self._optimizer.adam.state.values():
            moments["step"].fill_(self.done)
