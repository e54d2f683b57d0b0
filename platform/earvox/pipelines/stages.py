"""What the workers do with a batch: a task decodes its audio, and a replica's engine takes it.

Each Ray block is one pickled batch, so a batch reaches an engine whole and comes back whole.
"""

import os
import pickle
import re
import time
import traceback
import zlib
from collections.abc import Callable, Sequence, Sized
from dataclasses import asdict, dataclass, field
from typing import Any, Protocol

import pyarrow as pa

from earvox import audio, storage
from earvox.engine import Work
from earvox.engines import loading
from earvox.errors import BadRecord, Unreachable, UserError, stopped_by
from earvox.pipelines.cluster import WORKER_ENVIRONMENT, Placement
from earvox.records import AudioSource, Rejection, Utterance
from earvox.runs.inventory import Inventory
from earvox.runs.shard import Shard

Recordings = list[tuple[Utterance, Any]]  # each with what Plan.read gives
Reader = Callable[[AudioSource, float], Sized]
Process = Callable[[Any, Recordings], Shard]  # It takes what Plan.load gives.
OUT_OF_MEMORY = re.compile("MemoryError|out of memory|allocate memory|bad_alloc", re.IGNORECASE)


class Worker(Protocol):
    """An engine, or an audio encoder."""

    def work(self) -> Work: ...


@dataclass(frozen=True)
class Plan:
    """Everything that a worker needs."""

    load: Callable[[], Worker]
    placement: Placement
    min_seconds: float
    max_seconds: float
    process: Process
    read: Reader = audio.load
    small: int = 0  # So many utterances take a CPU less time than Ray takes to start.


@dataclass(frozen=True)
class Failure:
    """Of one batch. Want of memory takes many forms, so any of them may pass in a smaller one."""

    cause: str

    @classmethod
    def of(cls, error: BaseException) -> "Failure":
        return cls(f"{type(error).__name__}: {error}".splitlines()[0][:200])

    @property
    def is_memory(self) -> bool:
        return bool(OUT_OF_MEMORY.search(self.cause))


@dataclass
class Batch:
    recordings: Recordings = field(default_factory=list)
    rejections: list[Rejection] = field(default_factory=list)
    # The rejected ones that may do better another time, by id, with any file that was not reached.
    unsettled: dict[str, str | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Outcome:
    ids: list[str]
    shard: Shard
    work: Work
    engine_seconds: float
    unsettled: dict[str, str | None] = field(default_factory=dict)

    def marked(self, inventory: Inventory) -> Shard:
        """Its shard, with the inputs that it covers. The next run repeats those with no mark."""
        marks = {name: inventory.fingerprints[name] for name in self.ids}
        self.shard.ledger.inputs = marks | dict.fromkeys(self.unsettled, "")
        return self.shard


Answer = Outcome | Failure | UserError


def read_batch(
    utterances: Sequence[Utterance], read: Reader, shortest: float, longest: float
) -> Batch:
    def attempt(source: AudioSource) -> Sized | BadRecord:
        try:
            samples = read(source, longest)
        except BadRecord as reason:
            return reason
        if (seconds := len(samples) / audio.RATE) < shortest:
            return BadRecord(f"too short: {seconds:.3f} s, and the minimum is {shortest:g} s")
        return samples

    batch, results = Batch(), storage.overlapped(attempt, [u.audio for u in utterances])
    for utterance, result in zip(utterances, results, strict=True):
        if not isinstance(result, BadRecord):
            batch.recordings.append((utterance, result))
            continue
        batch.rejections.append(Rejection(utterance.id, str(result)))
        if isinstance(result, Unreachable):
            batch.unsettled[utterance.id] = result.uri
    return batch


def order(utterances: Sequence[Utterance], refusal: str | None = None) -> pa.Table:
    """The block that asks for these, or with a `refusal` only for their rejection."""
    return packed(zlib.compress(pickle.dumps((utterances, refusal)), 1))


def packed(value: object) -> pa.Table:
    """A block of one row. Decoded audio is large, so it is copied only this once."""
    data = pa.py_buffer(pickle.dumps(value, protocol=5))
    ends = pa.array([0, data.size], pa.int64()).buffers()[1]
    return pa.table({"batch": pa.Array.from_buffers(pa.large_binary(), 1, [None, ends, data])})


def unpacked(block: pa.Table) -> list[Any]:
    return [pickle.loads(cell.as_buffer()) for cell in block["batch"]]


def decode(block: pa.Table, *how: Any) -> pa.Table:
    utterances, refusal = pickle.loads(zlib.decompress(*unpacked(block)))
    if not refusal:
        return _answer(read_batch, utterances, *how)
    ids = [utterance.id for utterance in utterances]
    return _answer(Batch, [], [Rejection(name, refusal) for name in ids], dict.fromkeys(ids))


class Replica:
    def __init__(self, plan: Plan) -> None:
        os.environ.update(WORKER_ENVIRONMENT | os.environ)
        self._process, self._has_failed = plan.process, False
        self._engine: Worker | UserError
        try:
            self._engine = loading.started(plan.load, plan.placement.threads)
        except UserError as error:  # Raised here, it would only make Ray start another actor.
            self._engine = error
        except Exception as error:
            self._engine = stopped_by(
                OSError(f"a worker could not start ({Failure.of(error).cause})")
            )

    def __call__(self, block: pa.Table) -> pa.Table:
        if self._has_failed:  # The engine may be in any state, so Ray has to start a new one.
            os._exit(1)
        return _answer(self._outcome, block)

    def _outcome(self, block: pa.Table) -> Answer:
        if isinstance(engine := self._engine, UserError):
            return engine
        if not isinstance(batch := unpacked(block)[0], Batch):
            return batch
        started, before = time.perf_counter(), engine.work()
        self._has_failed = True
        shard = self._process(engine, batch.recordings)
        self._has_failed = False
        shard.ledger.notes.setdefault("rejected", []).extend(map(asdict, batch.rejections))
        ids = [u.id for u, _ in batch.recordings] + [r.id for r in batch.rejections]
        seconds = time.perf_counter() - started
        return Outcome(ids, shard, engine.work() - before, seconds, batch.unsettled)


def _answer(function: Callable[..., object], *arguments: Any) -> pa.Table:
    """An error becomes the answer, since Ray would drop the batch without a word."""
    answer: object
    try:
        answer = function(*arguments)
    except UserError as error:
        answer = error
    except Exception as error:
        if os.environ.get("RAY_LOG_TO_DRIVER") != "0":
            traceback.print_exc()
        answer = Failure.of(error)
        if isinstance(error, OSError) and not answer.is_memory:
            answer = stopped_by(error)
    return packed(answer)
