"""The Python interface: load a translator, open sessions, push audio. It needs no Ray."""

import logging
import os
import threading
from collections.abc import Mapping
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike

from earvox.audio import RATE
from earvox.decoding.backlog import catch_up
from earvox.decoding.hearing import Ear, as_samples
from earvox.decoding.session import Session, Setup
from earvox.engine import Engine, Waiter
from earvox.engines import Device, EngineName, check_engine, default_engine, local_gpu_bytes
from earvox.engines.loading import load_engine, load_waiter
from earvox.errors import UserError
from earvox.models import defaults
from earvox.models.adapter import find_adapter
from earvox.models.wait_policy import find_wait_policy
from earvox.records import Step

log = logging.getLogger(__name__)
Name = str | os.PathLike[str]


class Translator:
    """A model, and optionally an adapter and a wait policy, that any number of sessions share.

    The weights load when the first session opens, after its settings have been checked.
    """

    def __init__(
        self,
        model: Name | None = None,
        *,
        adapter: Name | None = None,
        wait_policy: Name | None = None,
        engine: EngineName | Literal["auto"] | None = None,
        device: Device | Literal["auto"] | None = None,
    ) -> None:
        self._adapters = [find_adapter(os.fspath(adapter))] if adapter else []
        self._engine_name = None if engine == "auto" else engine
        self._device = None if device == "auto" else device
        name, waiting = (os.fspath(given) if given else None for given in (model, wait_policy))
        self._wait_policy = find_wait_policy(waiting, name)
        gpu_bytes = (lambda: 0) if device == "cpu" else local_gpu_bytes
        self.checkpoint = defaults.model(name, self._adapters, self._wait_policy, gpu_bytes)
        defaults.check_trained(self.checkpoint, [*self._adapters, self._wait_policy])
        if self._engine_name:
            check_engine(self._engine_name, self.checkpoint)
        self._lock = threading.RLock()

    @cached_property
    def _hardware(self) -> tuple[EngineName, Device]:
        device = self._device or ("cuda" if local_gpu_bytes() else "cpu")
        return self._engine_name or default_engine(self.checkpoint, device), device

    @cached_property
    def engine(self) -> Engine:
        log.info("Loading %s on %s (%s).", self.checkpoint.name, *self._hardware)
        return load_engine(self.checkpoint, *self._hardware, adapters=self._adapters)

    @cached_property
    def waiter(self) -> Waiter | None:
        policy, device = self._wait_policy, self._hardware[1]
        return load_waiter(policy, self.checkpoint, device, self.engine) if policy else None

    def load(self) -> Self:
        """Load the weights now."""
        with self._lock:
            _ = self.engine, self.waiter
        return self

    def session(
        self,
        to: str,
        *,
        source: str = "en",
        protocol: str | None = None,
        policy: str | None = None,
        value: float | None = None,
        block_seconds: float | None = None,
        rate: int = RATE,
        vad: bool = True,
    ) -> "Stream":
        """Open a stream of `source` speech, sampled at `rate`, to be translated into `to`."""
        model, waiting = self.checkpoint, self._wait_policy
        seconds = defaults.block_length(model, [*self._adapters, waiting], block_seconds)
        decoding = defaults.Decoding(
            model, self._adapters, seconds, wait_policy=waiting, engine=self._hardware[0]
        )
        point = decoding.point(next(iter(self._adapters), None), protocol, policy, value)
        setup = decoding.setup(decoding.pair(source, to), point, vad)
        return Stream(self.load(), setup, rate)

    def push(self, packets: Mapping["Stream", ArrayLike | None]) -> dict["Stream", list[Step]]:
        """Advance several streams in one batch. None in place of samples flushes that stream."""
        # All are checked before any is taken, so that one bad packet costs the others nothing.
        checked = {s: None if p is None else as_samples(p) for s, p in packets.items()}
        if any(stream._finished for stream in checked):
            raise UserError(
                "this session has finished; open a new one, or use flush() between sentences"
            )
        with self._lock:
            for stream, samples in checked.items():
                stream._hear(samples)
            streams = {stream._session: stream for stream in checked}
            for session, steps in catch_up(self.engine, list(streams), self.waiter):
                streams[session]._add(steps)
            return {stream: stream._take() for stream in checked}


class Stream:
    """One session. Text is only ever appended: joining the steps' `text` gives the translation."""

    def __init__(self, translator: Translator, setup: Setup, rate: int) -> None:
        self._translator, self.setup = translator, setup
        self._ear = Ear(setup, rate)
        self._session = Session(translator.engine.prompter, setup)
        self._undelivered: list[Step] = []
        self._texts: list[str] = []
        self._finished = False

    @property
    def text(self) -> str:
        """All that has been committed."""
        return "".join(self._texts)

    def push(self, samples: ArrayLike) -> list[Step]:
        """Add mono audio, floats or 16-bit integers. Returns a step for each boundary met."""
        return self._translator.push({self: samples})[self]

    def flush(self) -> list[Step]:
        """Finish the translation of what has been pushed. Further audio starts a new sentence."""
        return self._translator.push({self: None})[self]

    def finish(self) -> list[Step]:
        """Flush, and close the stream."""
        steps = [] if self._finished else self.flush()
        self._finished = True
        return steps

    def _hear(self, packet: np.ndarray | None) -> None:
        if packet is None:
            self._session.pending += self._ear.flush()
            return
        for part in np.split(packet, range(RATE, len(packet), RATE)):  # Ctrl-C then loses none.
            self._session.pending += self._ear.push(part)

    def _add(self, steps: list[Step]) -> None:
        self._undelivered += steps
        self._texts += (step.text for step in steps if step.text)

    def _take(self) -> list[Step]:
        steps, self._undelivered = self._undelivered, []
        return steps
