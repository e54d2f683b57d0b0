"""What an engine does: it drafts and scores tokens for many prompts at once.

Engines keep no state that a caller can see. They cache what prompts have in common, which
changes their speed and nothing else.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol, TypeVar

from more_itertools import chunked

from earvox.prompts import Prompt, Prompter
from earvox.records import BASE
from earvox.vocabulary import Tokens

ATTENTION_FRAME_SECONDS = 0.02  # Whisper's, in which AlignAtt's users count


class DraftRequest(NamedTuple):
    """Decode greedily to the closing token, for at most `max_tokens` positions."""

    prompt: Prompt
    max_tokens: int


class Draft(NamedTuple):
    tokens: Tokens  # without the closing token
    closed: bool  # False when the token limit ended it


class ProposalRequest(NamedTuple):
    """Decode without the closing token, while each margin over it is at least `threshold`."""

    prompt: Prompt
    max_tokens: int
    threshold: float = 0.0
    adapter: str = BASE

    def ends_with(self, choices: Sequence["Choice"]) -> bool:
        # A margin that is not a number ends it too.
        return not choices[-1].margin >= self.threshold or len(choices) >= self.max_tokens


class Choice(NamedTuple):
    token: int  # the best one other than the closing token
    margin: float  # its log-probability less the closing token's


class ScoreRequest(NamedTuple):
    """Force `tokens` after the prompt, and see what the model would have taken at each."""

    prompt: Prompt
    tokens: Tokens


class Score(NamedTuple):
    best: int
    gap: float  # the best token's probability less the forced token's


class Verdict(NamedTuple):
    scores: list[float]  # for each token: the higher, the readier it is to be written
    silent: bool = False  # nobody has spoken yet


# A wait policy. Its prompts are paths, and its scores the log-odds of EMIT over WAIT.
Waiter = Callable[[Sequence[ScoreRequest]], list[Verdict]]


@dataclass(frozen=True)
class Work:
    """What an engine has computed. Unlike time, these carry over to a model of another size."""

    audio_seconds: float = 0.0  # through the audio encoder
    tokens: int = 0  # through the decoder

    def __add__(self, other: "Work") -> "Work":
        return Work(self.audio_seconds + other.audio_seconds, self.tokens + other.tokens)

    def __sub__(self, other: "Work") -> "Work":
        return Work(self.audio_seconds - other.audio_seconds, self.tokens - other.tokens)


class Engine(Protocol):
    @property
    def prompter(self) -> Prompter: ...

    def draft(self, requests: Sequence[DraftRequest]) -> list[Draft]: ...

    def propose(self, requests: Sequence[ProposalRequest]) -> list[list[Choice]]:
        """Each list ends with the first choice below the threshold, or at the token limit."""

    def score(self, requests: Sequence[ScoreRequest]) -> list[list[Score]]: ...

    def attention_lags(
        self, requests: Sequence[ScoreRequest], adapter: str = BASE
    ) -> list[list[float]]:
        """For each token, how many frames before the newest its cross-attention peaks."""

    def work(self) -> Work:
        """The totals since the engine was loaded."""


Request = TypeVar("Request", ProposalRequest, ScoreRequest)
Result = TypeVar("Result")


def in_batches(
    run: Callable[[Sequence[Request]], list[Result]], requests: Sequence[Request], size: int
) -> list[Result]:
    """Requests of like length go together."""
    order = sorted(range(len(requests)), key=lambda index: len(requests[index].prompt))
    results: dict[int, Result] = {}
    for batch in chunked(order, size):
        results.update(zip(batch, run([requests[index] for index in batch]), strict=True))
    return [results[index] for index in range(len(requests))]
