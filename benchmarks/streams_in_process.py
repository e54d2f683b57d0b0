"""The most real-time streams that one engine holds, batched and a block at a time.

No socket and no Ray is involved, so this is the bound for one replica of the service.
"""

import gc
import time
from collections import deque
from functools import partial

import click
import numpy as np

import capacity
import enlarge
import figures
from earvox import Translator
from earvox.audio import RATE


def _blocks(start: float, seconds: float) -> deque[tuple[float, np.ndarray, bool]]:
    """When each is complete, its samples, and whether it ends its sentence."""
    found, due = deque(), start
    for sentence in capacity.script(seconds):
        for block in np.split(sentence, range(capacity.BLOCK, len(sentence) + 1, capacity.BLOCK)):
            if (due := due + len(block) / RATE) <= seconds:
                found.append((due, block, len(block) < capacity.BLOCK))
    return found


def load(translator: Translator, batch: int | None, streams: int, seconds: float) -> np.ndarray:
    waiting = {
        translator.session("de", vad=False): _blocks(capacity.STAGGER * i / streams, seconds)
        for i in range(streams)
    }
    lags, started = [], time.monotonic()
    while any(waiting.values()) and (now := time.monotonic() - started) < seconds + capacity.GRACE:
        queue = sorted((s for s in waiting if waiting[s]), key=lambda s: waiting[s][0][0])
        time.sleep(max(0, waiting[queue[0]][0][0] - now))
        taken = {s: waiting[s].popleft() for s in queue[:batch] if waiting[s][0][0] <= now}
        translator.push({s: samples for s, (_, samples, ends) in taken.items() if ends})
        translator.push({s: None if ends else samples for s, (_, samples, ends) in taken.items()})
        lags += [time.monotonic() - started - due for due, *_ in taken.values()]
    return np.array(lags + [np.inf] * sum(map(len, waiting.values())))


@click.command(help=__doc__)
@click.option("--adapter", required=True, help="Multi-turn, of the miniature or an enlarged one.")
@click.option("--engine", type=click.Choice(["transformers", "vllm"]), default="transformers")
@click.option("--seconds", default=20.0, help="Of each trial.")
@click.option("--first", default=32, help="Streams in the first trial.")
def main(adapter: str, engine: str, seconds: float, first: int) -> None:
    translator = Translator(adapter=adapter, engine=engine)
    enlarge.prepare(translator.checkpoint.name)
    translator.load()
    gc.freeze()
    single = capacity.most("a block at a time", partial(load, translator, 1), first, seconds)
    ours = capacity.most("batched", partial(load, translator, None), 2 * single or 1, seconds)
    theirs = f"a block at a time: {single}"
    figures.state("Real-time streams, library", str(ours), theirs, [ours / max(1, single)])


if __name__ == "__main__":
    main()
