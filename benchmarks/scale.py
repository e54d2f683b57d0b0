"""Synthesis, its resumption and training's data loader on large corpora, with no real model."""

import contextlib
import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
import psutil
import soundfile
import soxr

from earvox.audio import RATE
from earvox.miniature.speech import speak

RECORDINGS = 2000
RATES = {"flac": RATE, "mp3": 48_000}  # LibriSpeech's and Common Voice's


def corpus(folder: Path, count: int, clauses: int, kind: str) -> Path:
    """Files repeat, as hard links. Each lap starts 10 ms later, which makes it other audio."""
    rng, speeches = random.Random(count), []
    with (manifest := folder / "manifest.jsonl").open("w") as lines:
        for number in range(count):
            (lap, place), path = divmod(number, RECORDINGS), folder / f"{number}.{kind}"
            if lap:
                path.hardlink_to(folder / f"{place}.{kind}")
            else:
                speech = speak(rng, clauses)
                soundfile.write(path, soxr.resample(speech.samples, RATE, RATES[kind]), RATES[kind])
                speeches.append((speech.sentence.text("en"), len(speech.samples) / RATE))
            row = {"audio": path.name, "offset": lap / 100, "transcript": speeches[place][0]}
            print(json.dumps(row), file=lines)
    mean = sum(seconds for _, seconds in speeches) / len(speeches)
    click.echo(f"{count:,} {kind} files of {mean:.1f} s")
    return manifest


def busy_seconds() -> float:
    times = psutil.cpu_times()
    return times.user + times.nice + times.system


def measure(name: str, *arguments: object) -> None:
    command = [sys.executable, Path(__file__).with_name("stand_ins.py"), *map(str, arguments)]
    started, busy, peak = time.perf_counter(), busy_seconds(), 0
    driver = psutil.Popen(command, stdout=subprocess.PIPE, text=True)
    while driver.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess, psutil.TimeoutExpired):
            memory = driver.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            driver.wait(0.2)
    if driver.returncode:
        raise click.ClickException(f"{name} failed")
    seconds, used = time.perf_counter() - started, busy_seconds() - busy
    click.echo(f"  {name}: {seconds:.1f} s, {used:.0f} core-seconds, driver {peak / 2**20:.0f} MiB")
    click.echo(f"    {driver.stdout.read().splitlines()[-1]}")


@click.command()
@click.argument("counts", nargs=-1, type=int, required=True)
@click.option("--clauses", default=1, help="Of each utterance, at about 3.5 s each.")
@click.option("--format", "kind", type=click.Choice(list(RATES)), default="flac")
@click.option("--to", default="de")
@click.option("--train/--no-train", default=True)
def main(counts: tuple[int, ...], clauses: int, kind: str, to: str, train: bool) -> None:
    for count in counts:
        with tempfile.TemporaryDirectory() as scratch:
            manifest, chains = corpus(Path(scratch), count, clauses, kind), Path(scratch, "chains")
            job = "synthesize", manifest, "--model", "miniature", "--to", to, "--out", chains
            measure("synthesis", "--as-gpu", *job, "--engine", "transformers")
            click.echo(f"  {len(list(chains.glob('traces/*')))} files")
            measure("resuming", *job)
            if train:
                size = "--batch-size", 64, "--updates", count, "--workers", 1
                training = "train", chains, *size, "--out", Path(scratch, "out")
                measure("training's input", "--as-gpu", *training)


if __name__ == "__main__":
    main()
