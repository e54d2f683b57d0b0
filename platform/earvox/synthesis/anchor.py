"""The translation of a complete utterance, against which its prefixes are measured."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

from earvox.blocks import Block
from earvox.engine import DraftRequest, Engine
from earvox.prompts import Pair, Prompt, Prompter, prompt_length
from earvox.records import Utterance
from earvox.synthesis.cleaning import Cleaning, clean
from earvox.text import normalize, shared_length, token_limit, units
from earvox.vocabulary import Tokens


@dataclass(frozen=True)
class Task:
    """One utterance to translate into one language."""

    utterance: Utterance
    pair: Pair
    blocks: Sequence[Block]


@dataclass(frozen=True)
class Anchor:
    task: Task
    tokens: Tokens  # as decoded, with the closing token
    max_tokens: int  # the limit under which it and its prefixes are decoded
    original: str
    cleaning: Cleaning

    @cached_property
    def units(self) -> list[str]:
        return units(self.cleaning.text, self.task.pair.target)

    def agreement(self, partial: str) -> int:
        """How many units a partial translation shares with the start of the cleaned anchor."""
        return shared_length(units(normalize(partial), self.task.pair.target), self.units)

    def prefix_prompts(self, prompter: Prompter) -> list[Prompt]:
        """The streaming prompt at each boundary but the last."""
        pair, blocks = self.task.pair, self.task.blocks
        return [prompter.single_turn(pair, blocks[:n], final=False) for n in range(1, len(blocks))]


def translate_whole(engine: Engine, tasks: Sequence[Task]) -> list[Anchor]:
    vocabulary = engine.prompter.vocabulary
    requests = [_request(engine.prompter, task) for task in tasks]
    anchors = []
    for task, request, draft in zip(tasks, requests, engine.draft(requests), strict=True):
        text = normalize(vocabulary.text(draft.tokens))
        cleaning = clean(text, task.pair.target, finished=draft.closed)
        tokens = (*draft.tokens, vocabulary.closing)
        anchors.append(Anchor(task, tokens, request.max_tokens, text, cleaning))
    return anchors


def _request(prompter: Prompter, task: Task) -> DraftRequest:
    prompt = prompter.single_turn(task.pair, task.blocks, final=True)
    room = prompter.context_tokens - prompt_length(prompter, prompt) - 1
    return DraftRequest(prompt, min(room, token_limit(sum(b.seconds for b in task.blocks))))
