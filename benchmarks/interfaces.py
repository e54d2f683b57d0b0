"""Each feature through each interface, with the miniature, on a small and a large input.

Commands and jobs are timed as whole processes, with the memory of all that they start.
"""

import base64
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import click
import httpx
import numpy as np
import psutil
import soundfile
import soxr
from websockets.sync.client import connect

import figures
import servers
from earvox import Translator
from earvox.audio import RATE
from earvox.client import Client
from earvox.miniature.speech import speak
from earvox.pipelines.cluster import PRIVATE, QUIET
from harness import fresh_corpus, seeds

HERE = Path(__file__).parent
EARVOX = servers.BIN / "earvox"
MISTAKES = {
    "--help": ["--help"],
    "synthesize": ["synthesize", "talks", "--to", "de", "--out", "o", "--limit", "0"],
    "train": ["train", "chains", "--out", "o", "--rank", "0"],
    "sweep": ["sweep", "talks", "--to", "de", "--out", "o", "--policy", "none"],
    "translate": ["translate", "talk.wav", "--to", "no such language"],
    "serve": ["serve", "--port", "0"],
}
STOCK_SYNTHESIS = """
import pathlib, sys
from stock_synthesis import StockTransformers
from synthesis import find, stock
translator = StockTransformers(find("miniature"), "cpu")
translator.batch_size = 16
stock(translator, ["de"], [0.0], pathlib.Path(sys.argv[1]))
"""
Cost = tuple[float, int]  # seconds, and bytes at the peak


def process(*command: object, **environment: str) -> Cost:
    """Shared pages count once."""
    started, peak = time.perf_counter(), 0
    with tempfile.TemporaryFile("w+") as log:
        options = {"cwd": HERE, "env": os.environ | environment, "stdout": log, "stderr": log}
        root = psutil.Popen(list(map(str, command)), **options)
        while root.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                tree = [root, *root.children(recursive=True)]
                peak = max(peak, sum(member.memory_full_info().pss for member in tree))
            with contextlib.suppress(psutil.TimeoutExpired):
                root.wait(2 if time.perf_counter() - started > 2 else 0.2)
        if root.returncode:
            log.seek(0)
            raise click.ClickException(f"{command} failed: {log.read()[-2000:]}")
    return time.perf_counter() - started, peak


def called(function: Callable[..., object], *arguments: object) -> Cost:
    started = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - started, 0


def state(work: str, ours: Cost, baseline: str = "", theirs: Cost | None = None) -> None:
    def spelled(seconds: float, peak: int) -> str:
        return f"{seconds:.{2 if seconds < 1 else 1}f} s" + f", {peak / 2**30:.1f} GiB" * bool(peak)

    other = (f"{baseline}: {spelled(*theirs)}", [theirs[0] / ours[0]]) if theirs else ()
    figures.state(work, spelled(*ours), *other)


def mistakes() -> None:
    run = partial(subprocess.run, capture_output=True)
    medians = {
        name: sorted(called(run, [EARVOX, *arguments]) for _ in range(5))[2]
        for name, arguments in MISTAKES.items()
    }
    state("`--help`", medians.pop("--help"))
    state(f"A wrong option, the slowest of {len(medians)} commands", max(medians.values()))


@contextlib.contextmanager
def cluster() -> Iterator[str]:
    """The address of a Ray that is running already."""
    os.environ.update(PRIVATE | QUIET)
    import ray

    with ray.init("local", include_dashboard=False, logging_level="ERROR") as started:
        yield started.address_info["address"]


def corpus_features(count: int, adapter: str) -> None:
    with fresh_corpus(count) as manifest:
        at, to = manifest.with_name, ("--to", "de")
        synthesis = manifest, "--model", "miniature", *to, "--out"
        sweep = manifest, *to, "--no-comet", "--limit", count // 4, "--out"
        updates = "--updates", count // 8

        def command(name: str, *arguments: object, size: int = count) -> None:
            state(f"`{name}`, {size:,} utterances", process(EARVOX, name, *arguments))

        ours = process(EARVOX, "synthesize", *synthesis, at("chains"))
        stock = process(sys.executable, "-c", STOCK_SYNTHESIS, manifest)
        state(f"`synthesize`, {count:,} utterances", ours, "the stock script", stock)
        with cluster() as address:
            script = HERE.parent / "jobs/synthesize.py"
            job = process(sys.executable, script, *synthesis, at("job"), RAY_ADDRESS=address)
        state(f"`synthesize` as a job on a running Ray, {count:,} utterances", (job[0], 0))
        command("train", at("chains"), *updates, "--candidates", 1, "--out", at("trained"))
        command("train-policy", at("chains"), *updates, "--out", at("policy"))
        command("align", manifest, *to, "--limit", count // 16, "--out", at("a"), size=count // 16)
        command("sweep", *sweep, at("sweep"), "--adapter", adapter, size=count // 4)
        command("score", at("sweep"), "--no-comet", size=count // 4)
        command("report", at("sweep"), "--out", at("report"), size=count // 4)
        command("export", at("sweep"), "--format", "simuleval", "--out", at("e"), size=count // 4)
        with servers.earvox("--adapter", adapter) as (url, _):
            remote = process(EARVOX, "sweep", *sweep, at("remote"), "--endpoint", url)
        state(f"`sweep --endpoint`, {count // 4:,} utterances", (remote[0], 0))


def talk(folder: str, seconds: float) -> Path:
    """A new one, which no cache has seen."""
    rng, parts = random.Random(seed := next(seeds)), []
    while sum(map(len, parts)) < seconds * RATE:
        parts.append(np.pad(speak(rng).samples, (0, RATE)))
    soundfile.write(
        path := Path(folder, f"{seed}.wav"), np.concatenate(parts)[: seconds * RATE], RATE
    )
    return path


def through_library(translator: Translator, path: Path) -> None:
    (session := translator.session("de")).push(soundfile.read(path, dtype="float32")[0])
    session.finish()


def through_upload(url: str, path: Path) -> None:
    form = {"data": {"response_format": "srt"}, "files": {"file": path.read_bytes()}}
    httpx.post(f"{url}/v1/audio/translations", timeout=None, **form).raise_for_status()


def through_simulstream(url: str, path: Path) -> None:
    list(Client(url).translate([soundfile.read(path, dtype="float32")[0]], "de"))


def through_realtime(url: str, path: Path) -> None:
    pcm = soxr.resample(soundfile.read(path, dtype="int16")[0], RATE, 24_000)
    with connect(f"ws{url.removeprefix('http')}/v1/realtime/translations") as socket:

        def send() -> None:
            for frame in np.split(pcm, range(4800, len(pcm), 4800)):
                audio = base64.b64encode(frame.tobytes()).decode()
                socket.send(
                    json.dumps({"type": "session.input_audio_buffer.append", "audio": audio})
                )
            socket.send(json.dumps({"type": "session.close"}))

        with ThreadPoolExecutor(1) as pool:
            pool.submit(send)
            kinds = [json.loads(message)["type"] for message in socket]
    if kinds[-1] != "session.closed" or "error" in kinds:
        raise click.ClickException(f"the realtime socket answered {set(kinds)}")


def simulstream_command(adapter: str, path: Path) -> Cost:
    config = servers.PROCESSOR | {"adapter": adapter, "speech_chunk_size": 2.0}
    (processor := path.with_suffix(".yaml")).write_text(json.dumps(config))
    (listing := path.with_suffix(".txt")).write_text(path.name)
    return process(
        servers.BIN / "simulstream_inference",
        *("--speech-processor-config", processor, "--tgt-lang", "de"),
        *("--wav-list-file", listing, "--metrics-log-file", path.with_suffix(".log")),
    )


def live_features(lengths: list[int], adapter: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        for seconds in lengths:
            path = talk(folder, seconds)
            ours = process(EARVOX, "translate", path, "--adapter", adapter, "--to", "de")
            theirs = simulstream_command(adapter, path)
            state(f"`translate`, {seconds} s", ours, "simulstream with earvox's processor", theirs)
        translator, started = Translator(adapter=adapter).load(), time.perf_counter()
        with servers.earvox("--adapter", adapter, "--to", "de") as (url, _):
            state("`serve`, until ready", (time.perf_counter() - started, 0))
            for name, run in {
                "The library": partial(through_library, translator),
                "An upload": partial(through_upload, url),
                "The simulstream socket": partial(through_simulstream, url),
                "The realtime socket": partial(through_realtime, url),
            }.items():
                run(talk(folder, 4))
                for seconds in lengths:
                    state(f"{name}, {seconds} s", called(run, talk(folder, seconds)))


@click.command(help=__doc__)
@click.option("--adapter", required=True, type=click.Path(exists=True, resolve_path=True))
@click.option("--counts", default=[32, 640], multiple=True, help="Of utterances in a corpus.")
@click.option("--seconds", default=[10, 900], multiple=True, help="Of a talk.")
def main(adapter: str, counts: list[int], seconds: list[int]) -> None:
    mistakes()
    for count in filter(None, counts):
        corpus_features(count, adapter)
    live_features(seconds, adapter)


if __name__ == "__main__":
    main()
