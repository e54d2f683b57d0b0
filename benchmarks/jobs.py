"""Whole processes, start-up included: the synthesis job's time and memory as its corpus grows."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import click
import psutil

from harness import fresh_corpus

STOCK = """
import pathlib, sys
from stock_synthesis import StockTransformers
from synthesis import find, stock
translator = StockTransformers(find("miniature"), "cpu")
translator.batch_size = int(sys.argv[2])
stock(translator, ["de"], [0.0], pathlib.Path(sys.argv[1]))
"""


def measure(name: str, *command: object) -> None:
    """Memory is the peak of all the command's processes together, counting shared pages once."""
    started, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = psutil.Popen([sys.executable, *map(str, command)], cwd=Path(__file__).parent, **quiet)
    while process.poll() is None:
        with contextlib.suppress(psutil.NoSuchProcess):
            tree = [process, *process.children(recursive=True)]
            peak = max(peak, sum(member.memory_full_info().pss for member in tree))
        with contextlib.suppress(psutil.TimeoutExpired):
            process.wait(2)
    if process.returncode:
        raise click.ClickException(f"{name} failed")
    click.echo(f"{name}: {time.perf_counter() - started:.1f} s, {peak / 2**20:,.0f} MiB")


@click.command()
@click.argument("counts", nargs=-1, type=int)
@click.option("--stock-batch-size", type=int, help="Also run the stock script, at this size.")
def main(counts: tuple[int, ...], stock_batch_size: int | None) -> None:
    for count in counts or (600, 6000):
        with fresh_corpus(count) as manifest:
            job = "../jobs/synthesize.py", manifest, "--model", "miniature", "--to", "de"
            measure(f"earvox, {count} utterances", *job, "--out", manifest.with_name("out"))
            if stock_batch_size:
                measure(f"stock, {count} utterances", "-c", STOCK, manifest, stock_batch_size)


if __name__ == "__main__":
    main()
