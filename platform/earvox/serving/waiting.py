"""The wait policy's deployment, and the decoders' side of it.

A decoder sends one call for its whole batch of streams. It keeps to one replica for a while, and
sends it each block once; after that the block's key stands for it.
"""

import asyncio
import time
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import tenacity
from cachetools import LRUCache
from ray import serve
from ray.exceptions import ActorDiedError, ActorUnavailableError

from earvox.audio import RATE
from earvox.blocks import Block
from earvox.engine import ScoreRequest, Verdict, Waiter
from earvox.engines.loading import started
from earvox.prompts import path_prompt
from earvox.serving.replicas import LEASE_SECONDS
from earvox.vocabulary import Tokens

HELD_SAMPLES = 2**27  # over two hours
Named = tuple[tuple[int | str, ...], Tokens]  # a request with keys for its blocks


class Reply(NamedTuple):
    replica: str
    verdicts: list[Verdict] | None  # None if it lacks a block


class WaitPolicy:
    def __init__(self, load: Callable[[], Waiter], language: str) -> None:
        self._name = serve.get_replica_context().replica_id.unique_id
        self._blocks = LRUCache[str, Block](HELD_SAMPLES, lambda block: len(block.samples))
        self._thread = ThreadPoolExecutor(1)
        self._waiter = self._thread.submit(started, load, 1).result()
        first = path_prompt(language, [], Block(np.zeros(RATE, np.float32)), final=False)
        self._thread.submit(self._waiter, [ScoreRequest(first, (0,))]).result()  # It is slow.

    async def judge(self, named: Sequence[Named], new: Mapping[str, Block]) -> Reply:
        known = ChainMap(dict(new), self._blocks)
        try:
            requests = [
                ScoreRequest(tuple(known[i] if isinstance(i, str) else i for i in path), tokens)
                for path, tokens in named
            ]
        except KeyError:
            return Reply(self._name, None)
        self._blocks.update(new)
        verdicts = await asyncio.wrap_future(self._thread.submit(self._waiter, requests))
        return Reply(self._name, verdicts)


class RemoteWaiter:
    def __init__(self, handle: Any) -> None:
        self._handle, self._replica, self._since = handle, "", 0.0
        self._sent = LRUCache[str, int](HELD_SAMPLES, int)

    @tenacity.retry(
        retry=tenacity.retry_if_exception_type((ActorDiedError, ActorUnavailableError)),
        wait=tenacity.wait_exponential(0.1),
        stop=tenacity.stop_after_attempt(6),
        reraise=True,
    )
    def __call__(self, requests: Sequence[ScoreRequest]) -> list[Verdict]:
        blocks = {i.key: i for request in requests for i in request.prompt if isinstance(i, Block)}
        named = [
            (tuple(i.key if isinstance(i, Block) else i for i in path), tokens)
            for path, tokens in requests
        ]
        if time.monotonic() - self._since > LEASE_SECONDS:  # Any replica may take the call.
            self._replica, self._since = "", time.monotonic()
        unsent = {key: block for key, block in blocks.items() if not self._sent.get(key)}
        if (verdicts := self._ask(named, unsent)) is None:
            self._sent.clear()
            verdicts = self._ask(named, blocks)
        assert verdicts is not None
        return verdicts

    def _ask(self, named: Sequence[Named], new: Mapping[str, Block]) -> list[Verdict] | None:
        handle = self._handle.options(session_id=self._replica) if self._replica else self._handle
        self._replica, verdicts = handle.judge.remote(named, new).result()
        self._sent.update({key: len(block.samples) for key, block in new.items()})
        return verdicts
