"""Batches that fail, or are lost with their worker, go out again in ever smaller ones."""

import logging
import random
from collections.abc import Callable, Iterator

import pyarrow as pa

from earvox.errors import UserError
from earvox.pipelines.stages import Answer, Failure, Outcome, order
from earvox.runs.inventory import Inventory

log = logging.getLogger(__name__)
# If more utterances than both of these make their workers fail, the fault is not theirs.
MOST_FATAL, FATAL_SHARE = 32, 0.002
SPLIT = 8  # What a pass has left goes out in at least so many batches, which singles out a bad one.
DIED = Failure("it died, perhaps out of memory")
Pass = Callable[[list[pa.Table]], Iterator[Answer]]


class Passes:
    def __init__(self, run: Pass, left: Inventory, done: int) -> None:
        self._run, self._left, self._ids = run, left, left.fingerprints
        self._has_worked, self._failures = done > 0, [DIED]
        self._most_fatal = max(MOST_FATAL, int(FATAL_SHARE * (done + len(self._ids))))

    def until_done(self, size: int) -> Iterator[Outcome]:
        yield from self._attempt(self._orders(size))
        while count := len(self._ids):
            size = max(1, min(size // 2, count // SPLIT))
            log.info("A worker failed (%s); %d go again, %d at a time.", self._cause, count, size)
            orders = self._orders(size)
            random.Random(count).shuffle(orders)  # Else what ended the last pass would come first.
            yield from self._attempt(orders)
            if size == 1 and len(self._ids) == count:
                break
        if len(self._ids) <= self._most_fatal:
            yield from self._singly()
        if self._ids:
            raise self._stopped()

    def _singly(self) -> Iterator[Outcome]:
        """In a pass, the neighbours of an utterance that kills its worker are lost with it."""
        refusals = []
        for suspect in list(self._left.utterances()):
            yield from self._attempt([order([suspect])])
            if suspect.id in self._ids:
                refusals.append(order([suspect], f"it makes a worker fail ({self._cause})"))
        if refusals:
            yield from self._attempt(refusals)

    def _orders(self, size: int) -> list[pa.Table]:
        return list(map(order, self._left.batches(size)))

    def _attempt(self, orders: list[pa.Table]) -> Iterator[Outcome]:
        self._failures = [DIED]
        for answer in self._run(orders):
            if isinstance(answer, UserError):
                raise answer
            if isinstance(answer, Outcome):
                self._has_worked = True
                for name in answer.ids:
                    del self._ids[name]
                yield answer
                continue
            self._failures.append(answer)
            if not (self._has_worked or answer.is_memory) and self._failures.count(answer) > 2:
                raise self._stopped()

    @property
    def _cause(self) -> str:
        return self._failures[-1].cause

    def _stopped(self) -> UserError:
        return UserError(
            f"the workers keep failing ({self._cause}), as on {next(iter(self._ids))};"
            " their logs show with RAY_LOG_TO_DRIVER=1, and the same command resumes"
        )
