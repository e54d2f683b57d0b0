"""A wait policy in training: in front of a frozen model, or together with a new Bestow."""

from collections.abc import Sequence

import numpy as np
import torch

from earvox.audio import RATE
from earvox.learner.learner import Learner, MakeOptimizer, Pass
from earvox.learner.path_loss import PolicyLoss
from earvox.training.plan import PolicyPlan
from earvox.training.takes import Take
from earvox.training.walks import walk
from earvox.vocabulary import Vocabulary

BETAS = 0.9, 0.98  # A new network's gradients change faster than Adam's default follows.


class PolicyLearner(Learner[Take]):
    def __init__(
        self,
        loss: PolicyLoss,
        vocabulary: Vocabulary,
        block_lengths: Sequence[float],
        plan: PolicyPlan,
        make_optimizer: MakeOptimizer,
    ) -> None:
        self.terms, self._language = loss.terms, loss.languages[0]
        self._vocabulary, self._block_lengths, self._seed = vocabulary, block_lengths, plan.seed
        super().__init__(dict(loss.named_parameters()), plan, make_optimizer(loss))
        for group in self._optimizer.adam.param_groups:
            group["betas"] = BETAS

    def _pass(self, examples: Sequence[Take]) -> Pass:
        walks = []
        for take in examples:
            rng = np.random.default_rng([self._seed, take.draw, 1])
            walks.append(walk(take, rng.choice(self._block_lengths), self._vocabulary, rng))
        torch.manual_seed(int(rng.integers(2**62)))  # for dropout, the same after resuming
        tokens = sum(len(one.path.heard) for one in walks)
        return Pass((walks,), tokens, sum(len(one.emit) for one in walks))

    def _idle_pass(self) -> Pass:
        silence, times = np.zeros(RATE, np.float32), (np.zeros(1), np.ones(1))
        return Pass(self._pass([Take(0, self._language, silence, ["a"], *times, 0, [])]).arguments)
