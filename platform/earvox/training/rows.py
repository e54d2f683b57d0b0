"""A chain as the rows that teach it. Each row starts with the prompt that inference would send."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from earvox.blocks import Block
from earvox.decoding.boundaries import boundaries
from earvox.prompts import SINGLE_TURN, Pair, Prompt, Prompter, Turn, prompt_at, prompt_length
from earvox.text import units
from earvox.training.delays import Delays
from earvox.vocabulary import Tokens

EMPTY_PREFIX_SHARE = 0.25  # of single-turn rows


class Row(NamedTuple):
    items: Prompt
    learned: int  # how many of the last items have a loss


@dataclass(frozen=True)
class Lesson:
    """A chain over the blocks that a live stream would meet."""

    pair: Pair
    blocks: Sequence[Block]
    deltas: Sequence[str]

    def steps(self) -> Iterator[tuple[Block, str | None]]:
        """Where synthesis merged a short tail, the chain has no say at the boundary before it."""
        unknown = [None] * (len(self.blocks) - len(self.deltas))
        return zip(self.blocks, [*self.deltas[:-1], *unknown, self.deltas[-1]], strict=True)


def live_blocks(samples: np.ndarray, block_seconds: float) -> list[Block]:
    return [boundary.block for boundary in boundaries(samples, block_seconds)]


def encoded_blocks(prompter: Prompter, blocks: Sequence[Block]) -> list[Block]:
    """What the audio encoder is given at each boundary: for Whisper, all of the audio so far."""
    prompts = (
        prompter.single_turn(Pair("en", "en"), blocks[:count], final=count == len(blocks))
        for count in range(1, len(blocks) + 1)
    )
    return [next(item for item in reversed(p) if isinstance(item, Block)) for p in prompts]


@dataclass(frozen=True)
class RowMaker:
    """A row for each boundary, which teaches what the chain has committed by then, and the close.

    Plain multi-turn rows each continue the one before, so packed they are the paper's single row.
    """

    prompter: Prompter
    protocol: str
    # Of chains, whose history commits late at random. They teach the model to catch up, which it
    # has to do after a high threshold has held it back. An imposed wait is never learned.
    delayed_share: float = 0.0

    def __call__(self, lesson: Lesson, rng: random.Random) -> list[Row]:
        delays = Delays(len(lesson.blocks), rng) if rng.random() < self.delayed_share else None
        rows: list[Row] = []
        turns: list[Turn] = []
        owed: list[str] = []
        deltas = iter(lesson.deltas)
        for block, delta in lesson.steps():
            first = not any(turn.tokens for turn in turns)
            # Where the chain has no say, a live model commits some of the last step's text.
            owed += units(next(deltas, ""), lesson.pair.target)
            if delta is not None:
                due = self.prompter.answer("".join(owed), first=first)
                rows.append(self._row(lesson, turns, block, due, rng))
            plain = 0 if delta is None else len(owed)
            count = delays.committed(len(turns), len(owed)) if delays else plain
            turns.append(Turn(block, self.prompter.answer("".join(owed[:count]), first=first)))
            del owed[:count]
        return rows

    def length(self, lesson: Lesson) -> int:
        """The positions of its longest row."""
        plain = RowMaker(self.prompter, self.protocol)(lesson, random.Random(0))
        return prompt_length(self.prompter, plain[-1].items)

    def _row(
        self, lesson: Lesson, turns: list[Turn], block: Block, due: Tokens, rng: random.Random
    ) -> Row:
        final = len(turns) == len(lesson.blocks) - 1
        prompt = prompt_at(self.prompter, self.protocol, lesson.pair, turns, block, final=final)
        # With an empty forced prefix the row is the same, and its committed text is learned too.
        unforced = self.protocol == SINGLE_TURN and rng.random() < EMPTY_PREFIX_SHARE
        learned = len(due) + 1 + unforced * sum(len(turn.tokens) for turn in turns)
        return Row((*prompt, *due, self.prompter.vocabulary.closing), learned)
