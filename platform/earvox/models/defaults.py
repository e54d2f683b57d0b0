"""How to decode where the user does not say: as the adapter was trained, or as needs none."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from earvox.blocks import MAX_BLOCK_SECONDS, MIN_BLOCK_SECONDS, block_samples
from earvox.decoding.session import HISTORY_TOKENS, Setup
from earvox.errors import UserError
from earvox.languages import language_code, target_code
from earvox.models.adapter import Adapter, Card
from earvox.models.checkpoint import Checkpoint, default_model, find
from earvox.models.wait_policy import WaitPolicy
from earvox.policies import POLICIES, AlignAtt, Confidence, Learned, LocalAgreement, make_policy
from earvox.prompts import Pair
from earvox.records import BASE, OperatingPoint

log = logging.getLogger(__name__)
SHORTEST_SEGMENT_LIMIT = 10.0  # seconds, however short an adapter's recordings were


def model(
    name: str | None,
    adapters: Sequence[Adapter],
    wait_policy: WaitPolicy | None,
    gpu_bytes: Callable[[], int],
) -> Checkpoint:
    """The one that is named, else the base of what was trained, else the largest that fits."""
    if name:
        return find(name)
    for card in (adapter.card for adapter in adapters):
        if card.base_model:
            return find(card.base_model, card.base_revision)
    if wait_policy and (base := wait_policy.base()):
        return base
    log.info("No --model was given; taking %s.", name := default_model(gpu_bytes()))
    return find(name)


def check_trained(model: Checkpoint, parts: Sequence[Adapter | WaitPolicy | None]) -> list[str]:
    """That they belong to the model. Returns what workers open to load them all."""
    for part in (trained := [part for part in parts if part]):
        part.check_base(model)
    return [*model.places, *(part.uri for part in trained)]


def check_policy(checkpoint: Checkpoint, policy: str) -> None:
    if policy in (lacks := checkpoint.abilities.lacks):
        others = ", ".join(name for name in POLICIES if name not in lacks)
        raise UserError(f"{checkpoint.name} cannot use the {policy} policy; it can use {others}")


def block_length(
    checkpoint: Checkpoint, trained: Sequence[Adapter | WaitPolicy | None], asked: float | None
) -> float:
    lengths = {part.card.block_seconds for part in trained if part} - {None}
    if asked is None and len(lengths) > 1:
        raise UserError(
            "the adapters and the wait policy were not all trained with one block length;"
            " set --block-seconds"
        )
    usual = next(iter(lengths), None) or checkpoint.abilities.block_seconds
    return checked_block(usual if asked is None else asked, checkpoint.abilities.frame_seconds)


def checked_block(seconds: float, frame_seconds: float | None) -> float:
    if not MIN_BLOCK_SECONDS <= seconds <= MAX_BLOCK_SECONDS:
        raise UserError(
            f"--block-seconds {seconds:g}: give {MIN_BLOCK_SECONDS} to {MAX_BLOCK_SECONDS:g}"
        )
    if frame_seconds and block_samples(seconds) % block_samples(frame_seconds):
        raise UserError(f"--block-seconds {seconds:g}: give a multiple of {frame_seconds:g}")
    return seconds


@dataclass(frozen=True)
class Decoding:
    """A model, its adapters and its wait policy, as far as sessions have to know them."""

    checkpoint: Checkpoint
    adapters: Sequence[Adapter]
    block_seconds: float
    merge_tail: bool = False
    wait_policy: WaitPolicy | None = None
    engine: str = "transformers"

    def point(
        self,
        adapter: Adapter | None,
        protocol: str | None = None,
        policy: str | None = None,
        value: float | None = None,
    ) -> OperatingPoint:
        model, waiting = self.checkpoint, self.wait_policy
        protocols = model.abilities.protocols
        protocol = protocol or (adapter.card.protocol if adapter else protocols[0])
        if protocol not in protocols:
            raise UserError(f"{model.name} cannot decode {protocol}; use {' or '.join(protocols)}")
        policy = policy or (Learned if waiting else Confidence if adapter else LocalAgreement).name
        check_policy(model, policy)
        if policy == Learned.name and not waiting:
            raise UserError("the learned policy needs a wait policy; add --wait-policy DIR")
        if policy == AlignAtt.name and self.engine == "vllm":
            raise UserError(
                "vLLM does not show its attention; alignatt needs --engine transformers"
            )
        trained = {Confidence.name: adapter, Learned.name: adapter or waiting}.get(policy)
        if value is None and trained:
            value = trained.card.threshold
        uri = adapter.uri if adapter else BASE
        return OperatingPoint(uri, protocol, policy, make_policy(policy, value).value)

    def pair(self, source: str, target: str) -> Pair:
        pair = Pair(language_code(source), target_code(target))
        if refusal := self.checkpoint.abilities.refusal(pair):
            raise UserError(f"--to {pair.target} with {self.checkpoint.name}: {refusal}")
        return pair

    def check_learned(self, pair: Pair, point: OperatingPoint) -> None:
        if self.wait_policy and point.policy == Learned.name:
            card = self.wait_policy.card
            if pair.source not in card.sources or pair.target not in card.targets:
                raise UserError(
                    f"the wait policy has learned {','.join(card.sources)} into"
                    f" {','.join(card.targets)}, not {pair.source} into {pair.target};"
                    " choose another policy or language"
                )

    def setup(self, pair: Pair, point: OperatingPoint, vad: bool) -> Setup:
        self.check_learned(pair, point)
        card = next((a.card for a in self.adapters if a.uri == point.adapter), Card())
        adapted = max(card.trained_seconds or math.inf, SHORTEST_SEGMENT_LIMIT)
        longest = min(self.checkpoint.abilities.trained_seconds, adapted) if vad else None
        history = card.history_tokens or HISTORY_TOKENS
        return Setup(pair, point, self.block_seconds, history, self.merge_tail, longest)
