"""The networks that each kind of training starts with, and the files that it ends with."""

from collections.abc import Mapping
from typing import Any

import safetensors.torch
import torch
import transformers as hf
from torch import Tensor

from earvox import storage, uris
from earvox.decoding.session import HISTORY_TOKENS
from earvox.engines.loading import load_ears, load_for_training, loading
from earvox.engines.precision import dtype_for
from earvox.learner.adapter import AdapterLearner
from earvox.learner.files import write_adapter
from earvox.learner.learner import MakeOptimizer
from earvox.learner.path_loss import JointLoss, PolicyLoss
from earvox.learner.policy import PolicyLearner
from earvox.models import wait_policy
from earvox.models.adapter import Card
from earvox.models.bestow.config import WEIGHTS, BestowConfig
from earvox.models.bestow.language_model import LanguageModel
from earvox.models.bestow.network import BestowNetwork
from earvox.models.checkpoint import Checkpoint, Pretrained, digest
from earvox.models.shapes import SIZES
from earvox.models.wait_network import WaitNetwork
from earvox.models.wait_policy import PolicyCard
from earvox.training.plan import Plan, PolicyPlan
from earvox.vocabulary import Vocabulary

Weights = Mapping[str, Tensor]


def _card(
    plan: PolicyPlan, sources: list[str], targets: list[str], vocabulary: Vocabulary, width: int
) -> PolicyCard:
    return PolicyCard(
        shape=SIZES[plan.size].policy,
        vocabulary_size=vocabulary.size,
        speech_width=width,
        sources=sources,
        targets=targets,
        block_seconds=plan.block_seconds,
    )


def _write(uri: str, weights: Weights, prefix: str) -> None:
    own = {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}
    storage.write(uri, safetensors.torch.save(own))


def _write_policy(home: str, weights: Weights, card: PolicyCard, **base: str) -> None:
    folder = uris.join(home, wait_policy.FOLDER)
    _write(uris.join(folder, wait_policy.WEIGHTS), weights, "policy.")
    card.model_copy(update=base).write(folder)


class NewAdapter:
    def __init__(self, model: Checkpoint, plan: Plan, longest_seconds: float, device: str) -> None:
        self._plan, (self._family, self._model) = plan, load_for_training(model, device)
        self._card = Card(
            base_model=model.name,
            base_revision=model.revision,
            protocol=plan.protocol,
            block_seconds=plan.block_seconds,
            history_tokens=HISTORY_TOKENS,
            trained_seconds=longest_seconds,
        )

    def learner(self, make_optimizer: MakeOptimizer) -> AdapterLearner:
        return AdapterLearner(self._family, self._model, self._plan, make_optimizer)

    def write(self, folder: str, weights: Weights) -> None:
        write_adapter(folder, weights, self._family, self._plan, self._card)


class NewPolicy:
    def __init__(
        self,
        model: Checkpoint,
        plan: PolicyPlan,
        sources: list[str],
        targets: list[str],
        device: str,
    ) -> None:
        self._model, self._plan = model, plan
        self._vocabulary, ears = load_ears(model, device)
        self._card = _card(plan, sources, targets, self._vocabulary, ears.width)
        torch.manual_seed(plan.seed)
        self._loss = PolicyLoss(WaitNetwork(self._card), targets, ears.frames, ears).to(device)

    def learner(self, make_optimizer: MakeOptimizer) -> PolicyLearner:
        lengths = [self._plan.block_seconds]
        return PolicyLearner(self._loss, self._vocabulary, lengths, self._plan, make_optimizer)

    def write(self, folder: str, weights: Weights) -> None:
        base = {"base_model": self._model.name, "base_revision": self._model.revision}
        _write_policy(folder, weights, self._card, **base)


class NewBestow:
    def __init__(
        self, config: BestowConfig, encoder: Pretrained | None, plan: PolicyPlan, device: str
    ) -> None:
        self._config, self._plan = config, plan
        files = Pretrained(config.llm, config.llm_revision)
        with loading("transformers", files, device):
            llm = LanguageModel(files)
            loaded = llm.load(dtype=dtype_for(device, training=True))
        torch.manual_seed(plan.seed)
        bestow, self._vocabulary = BestowNetwork(config, loaded, llm.opening), llm.vocabulary
        if encoder:
            with loading("transformers", encoder, device):
                bestow.encoder.network.load_state_dict(_pretrained(encoder).state_dict())
        self._card = _card(
            plan, config.sources, config.targets, llm.vocabulary, bestow.encoder.width
        )
        policy = WaitNetwork(self._card)
        self._loss = JointLoss(bestow, policy, config.targets, llm.vocabulary.closing).to(device)

    def learner(self, make_optimizer: MakeOptimizer) -> PolicyLearner:
        lengths = self._plan.block_lengths
        return PolicyLearner(self._loss, self._vocabulary, lengths, self._plan, make_optimizer)

    def write(self, folder: str, weights: Weights) -> None:
        _write(uris.join(folder, WEIGHTS), weights, "bestow.")
        config = self._config.model_dump_json(indent=2).encode()
        storage.write(uris.join(folder, "config.json"), config)
        _write_policy(folder, weights, self._card, base_revision=digest(folder))


def _pretrained(files: Pretrained) -> Any:
    model = files.load(hf.AutoModel)
    return getattr(model, "encoder", model)  # A speech recogniser holds one.
