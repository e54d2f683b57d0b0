"""The nouns that every layer passes around."""

from collections.abc import Mapping
from dataclasses import dataclass, field

RATE = 16_000  # of all decoded audio
MAX_SECONDS = 12 * 3600.0  # of a talk in a sweep or an upload


@dataclass(frozen=True, slots=True)
class AudioSource:
    """Where a recording is. It is decoded late, by whichever worker needs it."""

    uri: str  # an absolute path or s3://…
    offset_seconds: float = 0.0
    duration_seconds: float | None = None  # None reads to the end
    row: int | None = None  # set when `uri` is a Parquet file that holds the encoded audio
    channel: int | None = None  # None mixes all channels


@dataclass(frozen=True, slots=True)
class Utterance:
    id: str
    audio: AudioSource
    language: str | None = None  # None when the corpus does not say
    transcript: str | None = None
    references: Mapping[str, str] = field(default_factory=dict)  # language to translation
    # A talk's sentences, as offset and duration. Each of its texts then has a line for each.
    segments: tuple[tuple[float, float], ...] = ()


@dataclass(frozen=True, slots=True)
class Rejection:
    """An input that gave no row, or none for one target language."""

    id: str
    reason: str
    target_language: str | None = None


@dataclass(frozen=True, slots=True)
class Step:
    """One boundary and the text added there, with its leading space. A wait adds nothing."""

    end_seconds: float
    text: str
    # Known to a live stream, and not stored: when the new block's speech began and ended, and
    # whether the translation of all audio so far is finished here.
    speech: tuple[float, float] | None = field(default=None, compare=False, repr=False)
    final: bool = field(default=False, compare=False, repr=False)


@dataclass(frozen=True, slots=True)
class Trace:
    """An utterance's steps into one language."""

    utterance: Utterance
    target_language: str
    steps: tuple[Step, ...]

    @property
    def text(self) -> str:
        return "".join(step.text for step in self.steps)

    @property
    def duration_seconds(self) -> float:
        return self.steps[-1].end_seconds


@dataclass(frozen=True, slots=True)
class Chain(Trace):
    """A trace synthesized from the model's own translations. Its text is the cleaned anchor."""

    margin: float


BASE = "base"  # stands for the model without an adapter


@dataclass(frozen=True, slots=True)
class OperatingPoint:
    """One way to decode, and so one trade between quality and latency."""

    adapter: str
    protocol: str
    policy: str
    value: float | None  # None for a policy that has no setting


@dataclass(frozen=True, slots=True)
class Rollout(Trace):
    """A trace decoded as the audio arrived. Its times include any lead-in before the speech."""

    point: OperatingPoint
    compute_seconds: tuple[float, ...]  # one for each step
    speech_start_seconds: float = 0.0
    offline_text: str | None = None  # the base model's, made where the corpus has no reference
    vad: bool = False
