"""How to decode where the user does not say: as the adapter was trained, or as needs none."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from earvox.blocks import BLOCK_SECONDS, MAX_BLOCK_SECONDS, MIN_BLOCK_SECONDS
from earvox.decoding.session import HISTORY_TOKENS, Setup
from earvox.errors import UserError
from earvox.languages import language_code, target_code
from earvox.models.adapter import Adapter, Card
from earvox.models.checkpoint import Checkpoint, find
from earvox.policies import Confidence, LocalAgreement, make_policy
from earvox.prompts import SINGLE_TURN, Pair
from earvox.records import BASE, OperatingPoint

SHORTEST_SEGMENT_LIMIT = 10.0  # seconds, however short an adapter's recordings were


def base_of(adapters: Sequence[Adapter]) -> Checkpoint | None:
    """The model that these adapters name as their base."""
    cards = (adapter.card for adapter in adapters)
    return next((find(c.base_model, c.base_revision) for c in cards if c.base_model), None)


def operating_point(
    checkpoint: Checkpoint,
    adapter: Adapter | None,
    protocol: str | None = None,
    policy: str | None = None,
    value: float | None = None,
) -> OperatingPoint:
    protocol = protocol or (adapter.card.protocol if adapter else SINGLE_TURN)
    if protocol not in (protocols := checkpoint.abilities.protocols):
        raise UserError(f"{checkpoint.name} cannot decode {protocol}; use {' or '.join(protocols)}")
    policy = policy or (Confidence if adapter else LocalAgreement).name
    if adapter and value is None and policy == Confidence.name:
        value = adapter.card.threshold
    return OperatingPoint(
        adapter.uri if adapter else BASE, protocol, policy, make_policy(policy, value).value
    )


def block_length(adapters: Sequence[Adapter], asked: float | None) -> float:
    trained = {adapter.card.block_seconds for adapter in adapters} - {None}
    if asked is None and len(trained) > 1:
        raise UserError("the adapters were trained with different blocks; set --block-seconds")
    seconds = next(iter(trained), None) or BLOCK_SECONDS if asked is None else asked
    if not MIN_BLOCK_SECONDS <= seconds <= MAX_BLOCK_SECONDS:
        raise UserError(
            f"--block-seconds {seconds:g}: give {MIN_BLOCK_SECONDS} to {MAX_BLOCK_SECONDS:g}"
        )
    return seconds


@dataclass(frozen=True)
class Decoding:
    """A model and its adapters, as far as sessions have to know them."""

    checkpoint: Checkpoint
    adapters: Sequence[Adapter]
    block_seconds: float
    merge_tail: bool = False

    def pair(self, source: str, target: str) -> Pair:
        pair = Pair(language_code(source), target_code(target))
        if refusal := self.checkpoint.abilities.refusal(pair):
            raise UserError(f"--to {pair.target} with {self.checkpoint.name}: {refusal}")
        return pair

    def setup(self, pair: Pair, point: OperatingPoint, vad: bool) -> Setup:
        card = next((a.card for a in self.adapters if a.uri == point.adapter), Card())
        adapted = max(card.trained_seconds or math.inf, SHORTEST_SEGMENT_LIMIT)
        longest = min(self.checkpoint.abilities.trained_seconds, adapted) if vad else None
        history = card.history_tokens or HISTORY_TOKENS
        return Setup(pair, point, self.block_seconds, history, self.merge_tail, longest)
