"""The most real-time streams with 95% of their blocks answered within a second.

Each stream speaks miniature sentences in frames of 0.1 s, and ends each with `end_of_stream`.
"""

import asyncio
import json
import os
import random
import time
from collections import deque
from collections.abc import Sequence
from itertools import count

import click
import numpy as np
import websockets

import servers
from earvox.miniature.speech import speak

RATE, FRAME, BLOCK = 16_000, 1600, 32_000
DEADLINE, SHARE, GRACE = 1.0, 95, 3.0
_seeds = count(7000)


def _script(seconds: float) -> list[np.ndarray]:
    """Audio that no cache has seen."""
    rng, sentences = random.Random(next(_seeds)), []
    while sum(map(len, sentences)) < seconds * RATE:
        sentences.append((speak(rng).samples * 32767).astype("<i2"))
    return sentences


async def _stream(url: str, script: list[np.ndarray], start: float, end: float) -> list[float]:
    """How late each block's answer came. One that never came is infinitely late."""
    due: deque[float] = deque()
    lags: list[float] = []

    async def listen(socket: websockets.ClientConnection) -> None:
        async for frame in socket:
            if "new" in json.loads(frame):
                lags.append(time.monotonic() - due.popleft())

    async with websockets.connect(url, compression=None, ping_interval=None, close_timeout=1) as s:
        listening, now = asyncio.create_task(listen(s)), start
        for sentence in script:
            for at in range(0, len(sentence), FRAME):
                if (now := now + len(frame := sentence[at : at + FRAME]) / RATE) > end:
                    break
                await asyncio.sleep(now - time.monotonic())
                due += [now] * ((at + len(frame)) % BLOCK == 0)
                await s.send(frame.tobytes())
            else:
                due.append(now)
                await s.send(json.dumps({"end_of_stream": True}))
        while due and time.monotonic() < end + GRACE:
            await asyncio.sleep(0.1)
        listening.cancel()
    return lags + [np.inf] * len(due)


async def _load(urls: Sequence[str], streams: int, seconds: float) -> np.ndarray:
    scripts, start = [_script(seconds) for _ in range(streams)], time.monotonic() + 2
    each = (
        _stream(urls[i % len(urls)], script, start + 4 * i / streams, start + seconds)
        for i, script in enumerate(scripts)
    )
    return np.concatenate(await asyncio.gather(*each))


def holds(urls: Sequence[str], streams: int, seconds: float) -> bool:
    lags = asyncio.run(_load(urls, streams, seconds))
    median, high = np.percentile(lags, [50, SHARE], method="higher")
    print(f"{streams:6d} streams: median {median:.3f} s, 95th percentile {high:.3f} s", flush=True)
    time.sleep(5 * (high > DEADLINE))  # for the backlog to clear
    return bool(high <= DEADLINE)


def most(name: str, urls: Sequence[str], first: int, seconds: float) -> int:
    """Doubles the load until it fails, and then narrows it down to a tenth."""
    print(name, flush=True)
    asyncio.run(_load(urls, first, 10))  # to warm up
    low, high = 0, None
    while high is None or high - low > max(1, low // 10):
        streams = max(first, 2 * low) if high is None else (low + high) // 2
        low, high = (streams, high) if holds(urls, streams, seconds) else (low, streams)
    return low


@click.command(help=__doc__)
@click.option("--adapter", required=True, help="A multi-turn adapter of the miniature.")
@click.option("--seconds", default=20.0, help="Of each trial.")
@click.option("--first", default=32, help="Streams in the first trial.")
def main(adapter: str, seconds: float, first: int) -> None:
    cores, adapter = len(os.sched_getaffinity(0)), os.path.abspath(adapter)  # noqa: PTH100
    processor = {"adapter": adapter, "to": "de", "vad": False, "speech_chunk_size": BLOCK / RATE}
    found = {}
    for name, copies in (("simulstream", 1), ("simulstream, a server for each core", cores)):
        with servers.simulstream(processor, copies, threads=1) as urls:
            found[name] = most(name, urls, first, seconds)
    replicas = ["--min-replicas", cores, "--max-replicas", cores, "--streams-per-replica", 4096]
    with servers.earvox("--adapter", adapter, "--to", "de", "--no-vad", *replicas) as (url, _):
        urls = [f"ws{url.removeprefix('http')}/v1/simulstream"]
        ours = most("earvox", urls, max(first, 2 * found["simulstream"]), seconds)
    for name, theirs in found.items():
        print(f"earvox {ours} streams; {name}: {theirs}; ratio {ours / max(1, theirs):.1f}")


if __name__ == "__main__":
    main()
