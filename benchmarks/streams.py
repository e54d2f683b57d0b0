"""The most real-time streams with 95% of their blocks answered within a second.

Each stream speaks miniature sentences in frames of 0.1 s, and ends each with `end_of_stream`.
"""

import asyncio
import json
import os
import time
from collections import Counter, deque
from collections.abc import Sequence
from contextlib import suppress

import click
import numpy as np
import psutil
import websockets

import capacity
import figures
import servers
from capacity import BLOCK, GRACE, STAGGER
from earvox.audio import RATE

FRAME = 1600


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
    scripts, start = [capacity.script(seconds) for _ in range(streams)], time.monotonic() + 2
    each = (
        _stream(urls[i % len(urls)], script, start + STAGGER * i / streams, start + seconds)
        for i, script in enumerate(scripts)
    )
    return np.concatenate(await asyncio.gather(*each))


def most(name: str, urls: Sequence[str], first: int, seconds: float) -> int:
    return capacity.most(name, lambda *size: asyncio.run(_load(urls, *size)), first, seconds)


def shares(server: psutil.Process, urls: Sequence[str], streams: int, seconds: float) -> str:
    """Of the processor time, by kind of process, under this load."""

    def spent() -> Counter[str]:
        found = Counter({"Load generator": time.process_time()})
        for child in server.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                title = " ".join(child.cmdline())
                kind = next(
                    (k for k in ("Decoder", "Gateway") if f":{k}" in title), "Serve and Ray"
                )
                found[kind] += sum(child.cpu_times()[:2])
        return found

    before = spent()
    asyncio.run(_load(urls, streams, seconds))
    used = spent() - before
    return ", ".join(f"{kind} {own / used.total():.0%}" for kind, own in used.most_common())


@click.command(help=__doc__)
@click.option("--adapter", required=True, help="Multi-turn, of the miniature or its tenth size.")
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
    with servers.earvox("--adapter", adapter, "--to", "de", "--no-vad", *replicas) as (url, root):
        urls = [f"ws{url.removeprefix('http')}/v1/simulstream"]
        ours = most("earvox", urls, max(first, 2 * found["simulstream"]), seconds)
        figures.state(f"Processor time at {ours} streams", shares(root, urls, ours or 1, seconds))
    for name, theirs in found.items():
        figures.state("Real-time streams", str(ours), f"{name}: {theirs}", [ours / max(1, theirs)])


if __name__ == "__main__":
    main()
