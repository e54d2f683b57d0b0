"""Updates, and their state, whatever is being trained."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

import torch
from torch import Tensor, nn

from earvox.errors import UserError
from earvox.learner.optimizers import MOMENTS, WEIGHT, Optimizer, summed
from earvox.training.plan import Schedule, learning_rate_at

Item = TypeVar("Item")
MakeOptimizer = Callable[[nn.Module], Optimizer]


class Pass(NamedTuple):
    arguments: tuple[Any, ...]  # of the loss, which gives a sum or a row of them
    supervised: int = 0  # tokens
    positions: int = 0


@dataclass(frozen=True)
class Progress:
    update: int  # how many are done
    loss: float
    learning_rate: float
    supervised_tokens: int
    positions: int
    terms: dict[str, float]  # of the loss, if it has several


class Learner(ABC, Generic[Item]):
    terms: Sequence[str] = ()

    def __init__(
        self, parameters: Mapping[str, nn.Parameter], schedule: Schedule, optimizer: Optimizer
    ) -> None:
        self._parameters = {name: p for name, p in parameters.items() if p.requires_grad}
        self._device = next(iter(parameters.values())).device
        self._schedule, self._optimizer = schedule, optimizer
        self.done = 0  # updates

    @abstractmethod
    def _pass(self, examples: Sequence[Item]) -> Pass: ...

    @abstractmethod
    def _idle_pass(self) -> Pass:
        """Workers meet in every pass, so one without examples makes a pass that adds nothing."""

    def learn(self, passes: Sequence[Sequence[Item]]) -> Progress:
        """This worker's part of an update, on the mean loss over all workers' supervised tokens."""
        rate = learning_rate_at(self._schedule, self.done)
        terms, supervised, positions = self._update(passes, rate)
        self.done += 1
        if not math.isfinite(loss := sum(terms)):
            raise UserError(
                f"the loss is {loss} at update {self.done}; lower --learning-rate, with a new --out"
            )
        named = dict(zip(self.terms, terms, strict=False))
        return Progress(self.done, loss, rate, supervised, positions, named)

    def _update(
        self, passes: Sequence[Sequence[Item]], rate: float
    ) -> tuple[list[float], int, int]:
        for group in self._optimizer.adam.param_groups:
            group["lr"] = rate
        made = [self._pass(examples) if examples else self._idle_pass() for examples in passes]
        counts = torch.tensor([(p.supervised, p.positions) for p in made], device=self._device)
        supervised, positions = summed(counts.sum(0)).tolist()
        total = torch.zeros(1, device=self._device)
        for one in made:
            terms = self._optimizer.loss(*one.arguments, self._device)
            terms = terms * (1 / supervised if one.supervised else 0)
            self._optimizer.backward(terms.sum())
            total = total + terms.detach()
        return summed(total).tolist(), supervised, positions

    def weights(self) -> dict[str, Tensor]:
        """Those that are trained. Every worker has to call this, and `state` too."""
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
