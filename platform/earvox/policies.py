"""When to commit: how far to draft at a boundary, and how much of the draft to keep."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from earvox.errors import UserError
from earvox.text import shared_length

# The pace of a translation of ordinary speech, which wait-k keeps.
WORDS_PER_SECOND, CHARACTERS_PER_SECOND = 2.5, 5.0
# Languages with longer words, as a share of that pace in FLEURS. A fixed cadence would outrun them.
SLOWER = {"de": 0.85, "ko": 0.6}
SURE_WAIT = -3.0  # log-odds: 95%
UNIT_TOKENS = 8  # Hardly any unit has more.


@dataclass(frozen=True)
class Progress:
    """Where a stream stands, counted from the start of its history."""

    blocks: int  # heard, with the newest
    committed: int  # units
    units_per_block: float
    block_seconds: float
    adapted: bool  # the model has an adapter
    language: str


@dataclass(frozen=True)
class Policy:
    """Draft greedily and keep it all. Each policy changes one of the two."""

    value: float | None

    name: ClassVar[str]
    default: ClassVar[float | None] = None
    swept: ClassVar[tuple[float | None, ...]] = (None,)
    least: ClassVar[int | None] = None  # set where the value is a count

    @property
    def count(self) -> int:
        return int(self.value or 0)

    @property
    def memory(self) -> int:
        """How many drafts `keep` needs to see."""
        return 1

    def threshold(self, progress: Progress) -> float | None:
        """The margin over the closing token down to which to draft. None asks for no draft."""
        return 0.0

    def lowest_score(self, progress: Progress) -> float | None:
        """Set where a judge ends the draft, at the first token whose score is below this."""
        return None

    def most_tokens(self, progress: Progress) -> float:
        """Of a draft, where the policy knows that it will keep no more."""
        return math.inf

    def keep(self, progress: Progress, drafts: Sequence[Sequence[str]]) -> int:
        """How many units of the last draft to commit. Drafts start after the committed text."""
        return len(drafts[-1])


class Confidence(Policy):
    name, default, swept = "confidence", 0, (-4, -2, -1, 0, 1, 2, 4, 6, 9)

    def threshold(self, progress: Progress) -> float | None:
        return self.value


class WaitK(Policy):
    name, default, swept, least = "wait-k", 2, (1, 2, 3, 4), 1

    def threshold(self, progress: Progress) -> float | None:
        return 0.0 if self._due(progress) else None

    def keep(self, progress: Progress, drafts: Sequence[Sequence[str]]) -> int:
        return self._due(progress)

    def _due(self, progress: Progress) -> int:
        total = math.floor((progress.blocks - self.count + 1) * progress.units_per_block)
        return max(0, total - progress.committed)


class Fixed(Policy):
    """Wait `value` seconds, and then keep the pace even where the model would close its turn."""

    name, default = "fixed", 1.28
    swept = (1.28, 1.6, 1.92, 2.24, 2.56, 3.2, 3.84, 5.12)

    def threshold(self, progress: Progress) -> float | None:
        return -math.inf if self._due(progress) else None

    def most_tokens(self, progress: Progress) -> float:
        return 1 + UNIT_TOKENS * self._due(progress)

    def keep(self, progress: Progress, drafts: Sequence[Sequence[str]]) -> int:
        return self._due(progress)

    def _due(self, progress: Progress) -> int:
        since = round(progress.blocks - (self.value or 0) / progress.block_seconds, 6)
        total = 1 + math.floor(since * progress.units_per_block * SLOWER.get(progress.language, 1))
        return max(0, total - progress.committed)


class AlignAtt(Policy):
    """Wait when the cross-attention peaks in the newest `value` frames of 20 ms."""

    name, default, swept, least = "alignatt", 25, (4, 12, 25, 40, 60, 90), 0

    def lowest_score(self, progress: Progress) -> float | None:
        return self.value


class Learned(Policy):
    """Write while the wait policy's log-odds of EMIT over WAIT are at least `value`.

    An adapter has learned where to stop too, and knows it better. There `value` is its confidence
    threshold, and the wait policy holds it back only when sure.
    """

    name, default, swept = "learned", 0, Confidence.swept

    def threshold(self, progress: Progress) -> float | None:
        return self.value if progress.adapted else min(0.0, self.value or 0.0)

    def lowest_score(self, progress: Progress) -> float | None:
        return min(SURE_WAIT, self.value or 0.0) if progress.adapted else self.value


class SuffixDeletion(Policy):
    name, default, swept, least = "suffix-deletion", 2, (0, 1, 2, 3, 5, 8), 0

    def keep(self, progress: Progress, drafts: Sequence[Sequence[str]]) -> int:
        return max(0, len(drafts[-1]) - self.count)


class LocalAgreement(Policy):
    name, default, swept, least = "local-agreement", 2, (1, 2, 3), 1

    @property
    def memory(self) -> int:
        return self.count

    def keep(self, progress: Progress, drafts: Sequence[Sequence[str]]) -> int:
        return shared_length(*drafts) if len(drafts) == self.count else 0


class Offline(Policy):
    name = "offline"

    def threshold(self, progress: Progress) -> float | None:
        return None


POLICIES = {
    p.name: p
    for p in (Confidence, WaitK, SuffixDeletion, LocalAgreement, Fixed, AlignAtt, Learned, Offline)
}
MAX_COUNT = 1000


def policy_class(name: str) -> type[Policy]:
    if name not in POLICIES:
        raise UserError(f"there is no policy {name!r}; choose from {', '.join(POLICIES)}")
    return POLICIES[name]


def make_policy(name: str, value: float | None = None) -> Policy:
    kind = policy_class(name)
    if value is None:
        return kind(None if kind.default is None else float(kind.default))
    if kind.default is None:
        raise UserError(f"the {name} policy takes no value; leave it out")
    if not math.isfinite(value):
        raise UserError(f"{name} needs a finite value, not {value}")
    if kind.least is not None and (value != int(value) or not kind.least <= value <= MAX_COUNT):
        raise UserError(
            f"{name} needs a whole number from {kind.least} to {MAX_COUNT}, not {value:g}"
        )
    return kind(float(value))
