"""One stream's state, and its part of the read, draft, commit loop."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from earvox.audio import RATE
from earvox.blocks import BLOCK_SECONDS, SHORT_TAIL, Block
from earvox.decoding.boundaries import Boundary
from earvox.decoding.hypothesis import Hypothesis
from earvox.decoding.judging import Check
from earvox.engine import Choice, ProposalRequest
from earvox.languages import UNSPACED
from earvox.policies import (
    CHARACTERS_PER_SECOND,
    SURE_WAIT,
    WORDS_PER_SECOND,
    Learned,
    Progress,
    make_policy,
)
from earvox.prompts import Pair, Prompt, Prompter, Turn, path_prompt, prompt_at, prompt_length
from earvox.records import BASE, OperatingPoint, Step
from earvox.text import token_limit
from earvox.vocabulary import Tokens

HISTORY_TOKENS = 1200  # the longest row that the paper trains on: about 30 s
TURN_TOKENS = 48  # kept free for a turn's markup and text, beside its audio


@dataclass(frozen=True)
class Setup:
    """What a session is, apart from its audio."""

    pair: Pair
    point: OperatingPoint
    block_seconds: float = BLOCK_SECONDS
    history_tokens: int = HISTORY_TOKENS
    merge_tail: bool = False
    segment_seconds: float | None = None  # Voice activity detection is on, and cuts no longer ones.


class Memory(NamedTuple):
    """With the audio of its turns, all that a session needs to go on elsewhere."""

    tokens: tuple[Tokens, ...] = ()  # of each turn in the history
    drafts: tuple[tuple[str, ...], ...] = ()
    units: int = 0
    started: bool = False
    space_due: bool = False

    def owes_space(self, language: str) -> bool:
        """Whether the next text starts with one, whatever the model writes."""
        return self.started and (language not in UNSPACED or self.space_due)


class Session:
    def __init__(self, prompter: Prompter, setup: Setup) -> None:
        self.setup, self._prompter = setup, prompter
        self._policy = make_policy(setup.point.policy, setup.point.value)
        self.pending: deque[Boundary] = deque()  # heard, and not yet decided
        self._spaced = setup.pair.target not in UNSPACED
        self._started = False  # some text has been committed
        self._space_due = False  # the committed tokens end in whitespace
        self._forget()

    def _forget(self) -> None:
        self._turns: list[Turn] = []
        self._drafts: deque[list[str]] = deque(maxlen=self._policy.memory)
        self._units = 0
        self._final = False

    def memory(self) -> Memory:
        tokens, drafts = tuple(t.tokens for t in self._turns), tuple(map(tuple, self._drafts))
        return Memory(tokens, drafts, self._units, self._started, self._space_due)

    def recall(self, memory: Memory, blocks: Sequence[Block]) -> None:
        self._forget()
        self._turns += (Turn(*turn) for turn in zip(blocks, memory.tokens, strict=True))
        self._drafts += map(list, memory.drafts)
        self._units, self._started, self._space_due = memory.units, memory.started, memory.space_due

    def fork(self) -> "Session":
        """A copy with nothing pending."""
        (copy := Session(self._prompter, self.setup)).recall(self.memory(), self.blocks())
        return copy

    def blocks(self) -> list[Block]:
        return [turn.block for turn in self._turns]

    def request(self) -> ProposalRequest | None:
        """Read: what to ask the model at the next pending boundary, if anything."""
        boundary, prompter, point = self.pending[0], self._prompter, self.setup.point
        if boundary.empty and not self._turns:
            self._final = True
            return None

        def prompt(final: bool) -> Prompt:
            return prompt_at(
                prompter, point.protocol, self.setup.pair, self._turns, boundary.block, final=final
            )

        streaming = prompt(False)
        length = prompt_length(prompter, streaming)
        next_turn = round(prompter.width(boundary.block) * (1 + SHORT_TAIL)) + TURN_TOKENS
        self._final = boundary.final or self._is_full(length + next_turn)
        threshold = 0.0 if self._final else self._policy.threshold(self._progress())
        if threshold is None:
            return None
        room = prompter.context_tokens - length - (TURN_TOKENS // 4 if self._final else next_turn)
        kept = math.inf if self._final else self._policy.most_tokens(self._progress())
        limit = max(1, int(min(room, 1 + self._token_limit(), kept)))
        return ProposalRequest(
            prompt(True) if self._final else streaming, limit, threshold, point.adapter
        )

    def check(self) -> Check | None:
        """What a judge has to say of the draft that `request` asks for, if anything."""
        learned = isinstance(self._policy, Learned)
        least = self._policy.lowest_score(self._progress())
        if self._final:  # The last draft is written whole, unless there may be nothing to say.
            doubt = -math.inf if self.pending[0].final else SURE_WAIT
            least = doubt if learned and not self._units else None
        if least is None:
            return None
        target, block = self.setup.pair.target, self.pending[0].block
        path = path_prompt(target, self._turns, block, final=False) if learned else None
        return Check(path, least, droppable=not self._units)

    def commit(self, choices: Sequence[Choice] | None) -> Step:
        """Commit: decide the boundary that `request` was for, given its proposal.

        None says that nobody has spoken yet, so the history is forgotten.
        """
        boundary = self.pending.popleft()
        tokens, units = self._choose(choices) if choices else ((), [])
        text = self._spell(tokens, units)
        speech = boundary.speech and (boundary.speech[0] / RATE, boundary.speech[1] / RATE)
        step = Step(boundary.end_samples / RATE, text, speech, self._final)
        if self._final or choices is None:
            self._forget()
        else:
            self._turns.append(Turn(boundary.block, tokens))
            self._units += len(units)
            for draft in self._drafts:
                del draft[: len(units)]
        return step

    def _choose(self, choices: Sequence[Choice]) -> tuple[Tokens, list[str]]:
        hypothesis = Hypothesis(
            choices, self._prompter.vocabulary, self.setup.pair.target, self._final
        )
        tokens, units = hypothesis.whole()
        if self._final:
            return tokens, units
        self._drafts.append([unit.lstrip() for unit in units])
        count = self._policy.keep(self._progress(), self._drafts)
        return (tokens, units) if count >= len(units) else hypothesis.whole(count)

    def _spell(self, tokens: Tokens, units: list[str]) -> str:
        """A step's text. It starts a new word whatever the model meant, so none ever grows."""
        if not units:
            return ""
        raw = self._prompter.vocabulary.text(tokens)
        owed = self.memory().owes_space(self.setup.pair.target)
        space = owed or (raw[0].isspace() and self._units > 0)
        self._started, self._space_due = True, raw[-1].isspace()
        return " " * space + "".join(units)

    def _progress(self) -> Progress:
        pace = WORDS_PER_SECOND if self._spaced else CHARACTERS_PER_SECOND
        seconds, adapted = self.setup.block_seconds, self.setup.point.adapter != BASE
        return Progress(
            len(self._turns) + 1,
            self._units,
            pace * seconds,
            seconds,
            adapted,
            self.setup.pair.target,
        )

    def _heard_seconds(self) -> float:
        return sum(turn.block.seconds for turn in self._turns) + self.pending[0].block.seconds

    def _is_full(self, next_length: int) -> bool:
        """Whether another block would overflow the history, so that it has to roll over here."""
        setup, prompter = self.setup, self._prompter
        longest_block = setup.block_seconds * (1 + SHORT_TAIL * setup.merge_tail)
        return (
            next_length > min(setup.history_tokens, prompter.context_tokens - 2 * TURN_TOKENS)
            or self._heard_seconds() + longest_block > prompter.window_seconds + 0.5 / RATE
        )

    def _token_limit(self) -> int:
        """Enough for the audio since the last commit and, at the end, for any backlog."""
        waited = self.pending[0].block.seconds
        for turn in reversed(self._turns):
            if turn.tokens:
                break
            waited += turn.block.seconds
        backlog = token_limit(self._heard_seconds()) - sum(len(t.tokens) for t in self._turns)
        return max(token_limit(waited), backlog if self._final else 0)
