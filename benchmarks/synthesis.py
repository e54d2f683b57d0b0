"""Synthesis beside the stock script on the same engine: audio files in, chains out.

Models are loaded before the clock starts. interfaces.py times whole processes.
"""

import gc
import os
import time
from contextlib import suppress
from functools import partial
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click
import torch

import enlarge
import stock_synthesis
from earvox import traces
from earvox.engine import Engine
from earvox.engines import vllm_settings
from earvox.engines.loading import load_engine
from earvox.models.checkpoint import Checkpoint, find
from earvox.pipelines.settings import SynthesisSettings
from earvox.pipelines.synthesize import process
from earvox.text import units
from harness import Contender, batches, compare, fresh_corpus

CASES = [(["de"], [0.0]), (["de", "ja", "zh"], [0.0, 0.2, 0.5])]


def ours(
    engine: Engine, checkpoint: Checkpoint, settings: SynthesisSettings, manifest: Path
) -> list[Any]:
    abilities = checkpoint.abilities
    return [
        process(settings, abilities, SimpleNamespace(engine=engine), b).rows
        for b in batches(manifest, abilities.batch_size)
    ]


def stock(translator: Any, languages: list[str], margins: list[float], manifest: Path) -> Any:
    (everything,) = batches(manifest, 10**6)
    recordings = [samples for _, samples in everything]
    return stock_synthesis.commitments(translator, recordings, languages, margins)


def load_stock(checkpoint: Checkpoint, engine: str, device: str, count: int) -> Any:
    if engine == "vllm":
        from stock_vllm import StockVllm

        return StockVllm(checkpoint, device)
    translator, seconds = stock_synthesis.StockTransformers(checkpoint, device), {}
    sizes = (8, 16, 32, 64) if device == "cpu" else (32, 64, 128, 256)
    with fresh_corpus(count) as manifest:
        # The first warms up. An utterance has about four prefixes.
        for translator.batch_size in (sizes[0], *(size for size in sizes if size <= 4 * count)):
            started = time.perf_counter()
            with suppress(torch.OutOfMemoryError):
                stock(translator, *CASES[0], manifest)
                seconds[translator.batch_size] = time.perf_counter() - started
    translator.batch_size = min(seconds, key=seconds.__getitem__)
    click.echo(f"The stock script's best batch size is {translator.batch_size}.")
    return translator


def equal_share(tables: list[Any], commitments: dict[Any, list[int]]) -> float:
    chains = [chain for table in tables for chain in traces.chains(table)]
    return sum(
        commitments[int(c.utterance.id[-5:]), c.target_language, c.margin]
        == list(accumulate(len(units(step.text, c.target_language)) for step in c.steps))
        for c in chains
    ) / len(chains)


@click.command()
@click.option("--engine", type=click.Choice(["transformers", "vllm"]), default="transformers")
@click.option("--model", default="miniature", help="An Omni model.")
@click.option("--device", type=click.Choice(["cpu", "cuda"]), default="cpu")
@click.option("--count", default=128)
@click.option("--repeats", default=3)
def main(engine: Any, model: str, device: Any, count: int, repeats: int) -> None:
    os.environ.update(vllm_settings.ENVIRONMENT | dict(os.environ))
    enlarge.prepare(model)
    checkpoint = find(model)
    loaded = load_engine(checkpoint, engine, device)
    translator = load_stock(checkpoint, engine, device, count)
    gc.freeze()
    for languages, margins in CASES:
        settings = SynthesisSettings(corpora=["-"], to=languages, margins=margins, out="-")
        contenders = [
            Contender("earvox", partial(ours, loaded, checkpoint, settings), loaded.work),
            Contender(
                "`generate`", partial(stock, translator, languages, margins), translator.work
            ),
        ]
        title = f"Synthesis on {engine}, {len(languages)} x {len(margins)}"
        click.echo(
            f"Equal chains: {equal_share(*compare(title, contenders, count, repeats)):.1%}\n"
        )


if __name__ == "__main__":
    main()
