"""The languages and lengths that each kind of model can translate."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from earvox.blocks import BLOCK_SECONDS
from earvox.errors import UserError
from earvox.languages import language_code, language_name
from earvox.models.bestow.config import FRAME_SECONDS, BestowConfig
from earvox.policies import AlignAtt, Confidence, Learned, SuffixDeletion
from earvox.prompts import MULTI_TURN, SINGLE_TURN, Pair, ProtocolName
from earvox.records import Rejection, Utterance
from earvox.training.plan import PAPER, SMALL_OMNI, WHISPER, Habits

ReadJson = Callable[[str], dict[str, Any]]  # a checkpoint's file by name; empty if it has none

# Omni publishes no list. These are the languages of Qwen's text models, and Cantonese.
_QWEN = "ar bn ceb cs de en es fa fil fr he hi id it ja km ko lo ms my nl pl pt ru th tr ur vi zh"
OMNI_LANGUAGES = [*_QWEN.split(), "yue"]
BESTOW = "earvox.models.bestow.family.Bestow"
BESTOW_LACKS = Confidence.name, SuffixDeletion.name  # It closes its answer only at the end.
SMALL_WIDTH = 1024  # The published Omnis' decoders are wider.


@dataclass(frozen=True)
class Abilities:
    family: str  # the class that implements earvox.models.family.Family
    sources: frozenset[str]
    targets: frozenset[str]
    max_seconds: float  # of one utterance
    batch_size: int  # utterances that suit one call to an engine on a CPU
    protocols: tuple[ProtocolName, ...]  # The first is for a model without an adapter.
    habits: Habits | None  # None if it takes no adapters
    trained_seconds: float  # of the longest speech that it has learned from
    pivot: str | None = None  # a language that has to be one side of every pair
    lacks: tuple[str, ...] = ()  # policies
    engines: tuple[str, ...] = ("vllm", "transformers")
    block_seconds: float = BLOCK_SECONDS
    frame_seconds: float | None = None  # if a block has to be a whole number of them

    def refusal(self, pair: Pair) -> str | None:
        """Why the model cannot translate this pair, with what it can do; None if it can."""
        source, target = map(language_name, pair)
        if pair.source == pair.target:
            return f"the speech is {source} already; set --from or --to to another language"
        if pair.source not in self.sources:
            return f"the model does not hear {source}; it hears {_listed(self.sources)}"
        if pair.target not in self.targets:
            return f"the model does not write {target}; it writes {_listed(self.targets)}"
        if self.pivot and self.pivot not in pair:
            return (
                f"the model cannot translate {source} into {target}, only from or into"
                f" {language_name(self.pivot)}; change --to or --model"
            )
        return None

    def pairs(
        self, utterance: Utterance, targets: Sequence[str]
    ) -> tuple[list[Pair], list[Rejection]]:
        """The pairs that the model can do for an utterance of known language, and the others."""
        refusals = {(p := Pair(str(utterance.language), to)): self.refusal(p) for to in targets}
        refused = [Rejection(utterance.id, why, p.target) for p, why in refusals.items() if why]
        return [pair for pair, why in refusals.items() if not why], refused


def text_config(config: dict[str, Any]) -> dict[str, Any]:
    """The part of a config.json that describes the decoder."""
    return dict(config.get("thinker_config", config).get("text_config", config))


def _listed(codes: frozenset[str]) -> str:
    return ", ".join(sorted(codes))


def _omni(read: ReadJson) -> Abilities:
    declared = read("earvox.json")
    sources, targets = (
        frozenset(map(language_code, declared.get(side, OMNI_LANGUAGES)))
        for side in ("sources", "targets")
    )
    text = text_config(read("config.json"))
    habits = SMALL_OMNI if text.get("hidden_size", SMALL_WIDTH) < SMALL_WIDTH else PAPER
    protocols: tuple[ProtocolName, ...] = SINGLE_TURN, MULTI_TURN
    trained = declared.get("trained_seconds", 30)
    family = "earvox.models.omni.Omni"
    lacks = (AlignAtt.name,)  # It has no cross-attention.
    return Abilities(family, sources, targets, 300, 64, protocols, habits, trained, lacks=lacks)


def _whisper(read: ReadJson) -> Abilities:
    tags = read("generation_config.json").get("lang_to_id")
    if not tags:
        raise UserError(
            "this Whisper lists no languages in generation_config.json, so it cannot translate;"
            " use a multilingual one such as openai/whisper-small"
        )
    config = read("config.json")
    if config["decoder_layers"] < config["encoder_layers"]:
        raise UserError(
            "turbo and distilled Whispers were trained to transcribe only;"
            " use a full one such as openai/whisper-large-v3"
        )
    languages = frozenset(language_code(tag.strip("<|>")) for tag in tags)
    family = "earvox.models.whisper.Whisper"
    lacks = (Learned.name,)  # A wait policy would need the whole encoder at every boundary.
    return Abilities(family, languages, languages, 30, 8, (SINGLE_TURN,), WHISPER, 30, "en", lacks)


def _bestow(read: ReadJson) -> Abilities:
    config = BestowConfig.parse(read("config.json"))
    return Abilities(
        BESTOW,
        frozenset(config.sources),
        frozenset(config.targets),
        config.window_seconds,
        batch_size=64,
        protocols=(MULTI_TURN, SINGLE_TURN),
        habits=None,
        trained_seconds=config.trained_seconds,
        lacks=BESTOW_LACKS,
        engines=("transformers",),
        block_seconds=config.block_seconds,
        frame_seconds=FRAME_SECONDS,
    )


# By the `model_type` in config.json.
ABILITIES: dict[str, Callable[[ReadJson], Abilities]] = {
    "qwen2_5_omni": _omni,
    "whisper": _whisper,
    "bestow": _bestow,
}
