"""One stream through the service."""

import json
import random
import time
from collections.abc import Iterator
from contextlib import suppress

import click
import numpy as np
import psutil
from websockets.sync.client import connect

import servers
from earvox import Translator, audio
from earvox.client import Client
from earvox.miniature.speech import speak
from earvox.records import AudioSource

BLOCK = 32_000


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("file")
@click.option("--model", default="openai/whisper-base")
@click.option("--blocks", default=24)
def overhead(file: str, model: str, blocks: int) -> None:
    """The time for each block of English FILE, in turn in this process and through a socket."""
    pcm = np.rint(audio.load(AudioSource(file))[: blocks * BLOCK] * 32767).astype("<i2")
    session, seconds = Translator(model).session("de", vad=False), []
    with (
        servers.earvox("--model", model, "--no-vad", "--to", "de") as (url, _),
        connect(f"ws{url.removeprefix('http')}/v1/simulstream") as socket,
    ):
        for block in pcm[: len(pcm) // BLOCK * BLOCK].reshape(-1, BLOCK):
            started = time.perf_counter()
            (step,), between = session.push(block), time.perf_counter()
            socket.send(block.tobytes())
            reply = json.loads(socket.recv())
            assert reply["new"] == step.text
            served = time.perf_counter() - between
            seconds.append((between - started, served, served - reply["compute_seconds"]))
    local, served, outside = np.mean(seconds[1:], axis=0)
    print(f"library {local:.3f} s a block, service {served:.3f} s: {served / local - 1:+.1%}")
    print(f"outside the decoder's batch: {1000 * outside:.1f} ms")


@main.command()
@click.option("--adapter", required=True, help="An adapter of the miniature.")
@click.option("--hours", default=2.0)
def endurance(adapter: str, hours: float) -> None:
    """Memory and time per block along one talk of miniature sentences, sent at full speed."""

    def talk() -> Iterator[np.ndarray]:
        rng, sent = random.Random(8000), 0
        while sent < hours * 3600 * audio.RATE:
            yield (samples := np.pad(speak(rng).samples, (0, rng.choice([0, 8000, 24_000]))))
            sent += len(samples)

    with servers.earvox("--adapter", adapter) as (url, process):
        print("minutes  ms a block  gateway MiB  decoder MiB")
        steps, started, due = 0, time.perf_counter(), 900
        for step in Client(url).translate(talk(), "de"):
            steps += 1
            if step.end_seconds >= due:
                each = 1000 * (time.perf_counter() - started) / steps
                sizes = (f"{_mebibytes(process, name):13.0f}" for name in ("Gateway", "Decoder"))
                print(f"{due / 60:7.0f} {each:11.1f}{''.join(sizes)}", flush=True)
                steps, started, due = 0, time.perf_counter(), due + 900


def _mebibytes(server: psutil.Process, deployment: str) -> float:
    total = 0
    for child in server.children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if f":{deployment}" in " ".join(child.cmdline()):
                total += child.memory_info().rss
    return total / 2**20


if __name__ == "__main__":
    main()
