"""How each kind of model is asked for a translation."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache, lru_cache
from typing import Any, Final, Literal, NamedTuple, Protocol

import numpy as np

from earvox.blocks import Block, Prefix
from earvox.languages import language_name
from earvox.records import RATE
from earvox.vocabulary import Tokens, Vocabulary

# Tokens and audio in order. A block takes as many positions as `Prompter.width` says.
Prompt = tuple[int | Block, ...]

ProtocolName = Literal["single-turn", "multi-turn"]
SINGLE_TURN: Final = "single-turn"
MULTI_TURN: Final = "multi-turn"
END = -1  # in a path: the audio has ended
HOP = 160  # samples per mel frame
SYSTEM = "You are a simultaneous interpreter."
INSTRUCTION = (
    "Translate this ongoing {source} speech into {target}. After each segment, write only the new"
    " part of the translation that you are sure of, or nothing. At [END], finish the translation."
)


class Pair(NamedTuple):
    source: str
    target: str


class Turn(NamedTuple):
    """A block, and the tokens that were committed at its end."""

    block: Block
    tokens: Tokens = ()


class Prompter(Protocol):
    @property
    def vocabulary(self) -> Vocabulary: ...

    @property
    def context_tokens(self) -> int:
        """The most positions that a prompt and its answer may take together."""

    @property
    def window_seconds(self) -> float:
        """The most audio that a prompt may hold."""

    def width(self, block: Block) -> int:
        """How many positions of the decoder a block takes."""

    def single_turn(self, pair: Pair, blocks: Sequence[Block], *, final: bool) -> Prompt:
        """All audio so far, and an open answer. `final` says that the audio has ended."""

    def multi_turn(self, pair: Pair, turns: Sequence[Turn], block: Block, *, final: bool) -> Prompt:
        """The earlier turns, a turn for the new block, and an open answer."""

    def answer(self, text: str, *, first: bool) -> Tokens:
        """A step's text as the model would write it. `first` says that it opens the translation."""


def prompt_at(
    prompter: Prompter,
    protocol: str,
    pair: Pair,
    turns: Sequence[Turn],
    block: Block,
    *,
    final: bool,
) -> Prompt:
    """What the model reads at the end of `block`, after `turns`."""
    if protocol == MULTI_TURN:
        return prompter.multi_turn(pair, turns, block, final=final)
    heard = [*(turn.block for turn in turns), block]
    return prompter.single_turn(pair, heard, final=final) + tuple(
        t for turn in turns for t in turn.tokens
    )


def prompt_length(prompter: Prompter, prompt: Prompt) -> int:
    return len(prompt) + sum(prompter.width(i) - 1 for i in prompt if isinstance(i, Block))


def mel_frames(block: Block) -> int:
    return -(-len(block.samples) // HOP)


def audio_tokens(frames: Any) -> Any:
    """Omni's, for a number of mel frames or a tensor of such numbers."""
    return (frames + 1) // 4


class ChatPrompter:
    """ChatML, with each block's audio tokens among the text's."""

    window_seconds = math.inf

    def __init__(self, vocabulary: Vocabulary, context_tokens: int) -> None:
        self.vocabulary = vocabulary
        self.context_tokens = context_tokens
        self._encode = cache(vocabulary.encode)

    def width(self, block: Block) -> int:
        return int(audio_tokens(mel_frames(block)))

    def single_turn(self, pair: Pair, blocks: Sequence[Block], *, final: bool) -> Prompt:
        return (*self._opening(pair), *blocks, *self._question(final))

    def multi_turn(self, pair: Pair, turns: Sequence[Turn], block: Block, *, final: bool) -> Prompt:
        question, between = (
            self._question(False),
            self._encode("<|im_end|>\n<|im_start|>user\n<|audio_bos|>"),
        )
        history: list[int | Block] = []
        for turn in turns:
            history += (turn.block, *question, *turn.tokens, *between)
        return (*self._opening(pair), *history, block, *self._question(final))

    def answer(self, text: str, *, first: bool) -> Tokens:
        return self.vocabulary.encode_text(text)

    def _opening(self, pair: Pair) -> Tokens:
        source, target = map(language_name, pair)
        return self._encode(
            f"<|im_start|>system\n{SYSTEM}<|im_end|>\n<|im_start|>user\n"
            f"{INSTRUCTION.format(source=source, target=target)}<|audio_bos|>"
        )

    def _question(self, final: bool) -> Tokens:
        end = "[END]" if final else ""
        return self._encode(f"<|audio_eos|>{end}<|im_end|>\n<|im_start|>assistant\n")


@dataclass(frozen=True)
class WhisperPrompter:
    """Whisper's task tokens. The decoder attends to the audio from outside its own positions."""

    vocabulary: Vocabulary
    context_tokens: int
    language_tokens: Mapping[str, int]
    window_seconds: float = 30.0

    def width(self, block: Block) -> int:
        return 0

    def single_turn(self, pair: Pair, blocks: Sequence[Block], *, final: bool) -> Prompt:
        # Whisper translates only into English by design. Told to transcribe English speech as
        # another language, it translates into that one.
        into_english = pair.target == "en"
        special = self.vocabulary.special
        return (
            _joined(tuple(blocks), round(self.window_seconds * RATE), final),
            special("<|startoftranscript|>"),
            self.language_tokens[pair.source if into_english else pair.target],
            special("<|translate|>" if into_english else "<|transcribe|>"),
            special("<|notimestamps|>"),
        )

    def multi_turn(self, pair: Pair, turns: Sequence[Turn], block: Block, *, final: bool) -> Prompt:
        raise ValueError("Whisper has no turns")

    def answer(self, text: str, *, first: bool) -> Tokens:
        return self.vocabulary.encode_text(" " + text if first and text else text)


@dataclass(frozen=True)
class PathPrompter:
    """Bestow's. Audio takes no positions, and each token keeps the audio that it was written on."""

    vocabulary: Vocabulary
    context_tokens: int
    window_seconds: float

    def width(self, block: Block) -> int:
        return 0

    def single_turn(self, pair: Pair, blocks: Sequence[Block], *, final: bool) -> Prompt:
        return self.multi_turn(pair, list(map(Turn, blocks[:-1])), blocks[-1], final=final)

    def multi_turn(self, pair: Pair, turns: Sequence[Turn], block: Block, *, final: bool) -> Prompt:
        return path_prompt(pair.target, turns, block, final=final)

    def answer(self, text: str, *, first: bool) -> Tokens:
        return self.vocabulary.encode_text(text)


def path_prompt(language: str, turns: Sequence[Turn], block: Block, *, final: bool) -> Prompt:
    """The language, as a number that is no token, and then what was heard and written in order."""
    history: list[int | Block] = []
    for turn in turns:
        history += (turn.block, *turn.tokens)
    return (-int.from_bytes(language.encode()), *history, block, *[END] * final)


class Path(NamedTuple):
    """A way through the grid of blocks read and tokens written."""

    language: str
    blocks: tuple[Block, ...]
    tokens: Tokens
    # The blocks that had been read before each token, and now. The end counts as one more.
    heard: tuple[int, ...]

    @classmethod
    def of(cls, prompt: Prompt) -> "Path":
        mark, blocks, tokens, heard, read = prompt[0], [], [], [], 0
        for item in prompt[1:]:
            if isinstance(item, Block):
                blocks.append(item)
            elif item != END:
                tokens.append(item)
                heard.append(read)
                continue
            read += 1
        assert isinstance(mark, int)
        language = (-mark).to_bytes(16).lstrip(b"\0").decode()
        return cls(language, tuple(blocks), tuple(tokens), (*heard, read))


@lru_cache(maxsize=64)
def _joined(blocks: tuple[Block, ...], window: int, final: bool) -> Block:
    """One copy of a prefix for all the languages and operating points that hear it."""
    samples = np.concatenate([block.samples for block in blocks])[:window]
    return Block(samples) if final else Prefix(samples)
