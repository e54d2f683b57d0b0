"""A replica's own logic, without Ray."""

import asyncio
from unittest.mock import MagicMock

import pytest
import torch

from earvox.decoding.boundaries import boundaries
from earvox.decoding.session import Memory
from earvox.prompts import Pair
from earvox.serving import decoder


@pytest.fixture
def replica(local, monkeypatch):
    monkeypatch.setattr(decoder, "serve", MagicMock())
    return decoder.Decoder(lambda: local.engine, torch.get_num_threads(), Pair("en", "de"))


def answered(replica, setup, heard):
    """Whether each boundary, as a stream of its own, gets its step from one batch."""

    async def ask():
        leases = [replica.hold(str(index), setup, Memory(), []) for index in range(len(heard))]
        for lease in leases:
            await anext(lease)
        answers = await replica.decide([(str(index), b) for index, b in enumerate(heard)])
        await asyncio.wait([asyncio.wrap_future(replica._trial)])
        return [answer is not None for answer in answers]

    return asyncio.run(ask())


def test_a_bad_block_costs_only_its_stream_and_a_broken_engine_its_replica(
    replica, local, talk, monkeypatch
):
    setup, heard = local.session("de", policy="confidence").setup, boundaries(talk[1], 2.0)[:3]
    propose = local.engine.propose

    def fragile(requests):
        if any(heard[1].block in request.prompt for request in requests):
            raise ValueError
        return propose(requests)

    monkeypatch.setattr(local.engine, "propose", fragile)
    assert answered(replica, setup, heard) == [True, False, True]
    replica.check_health()
    monkeypatch.setattr(local.engine, "propose", MagicMock(side_effect=MemoryError))
    assert answered(replica, setup, heard) == [False] * 3
    with pytest.raises(MemoryError):
        replica.check_health()


def test_a_lease_that_nobody_uses_lapses(replica, local, monkeypatch):
    monkeypatch.setattr(decoder, "UNUSED_SECONDS", 0.01)

    async def hold():
        return [name async for name in replica.hold("a", local.session("de").setup, Memory(), [])]

    assert len(asyncio.run(hold())) == 1 and not replica._sessions
