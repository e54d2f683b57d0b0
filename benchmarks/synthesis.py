"""Synthesis beside the stock script on the same engine: audio files in, chains out.

Models are loaded before the clock starts. jobs.py times whole processes.
"""

import gc
import os
import time
from functools import partial
from itertools import accumulate
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click

import enlarge
import stock_synthesis
from earvox import traces
from earvox.engine import Engine
from earvox.engines import load_engine, vllm_settings
from earvox.models.checkpoint import Checkpoint, find
from earvox.pipelines.synthesize import SynthesisSettings, process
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


def load_stock(checkpoint: Checkpoint, engine: str, device: str) -> Any:
    if engine == "vllm":
        from stock_vllm import StockVllm

        return StockVllm(checkpoint, device)
    translator, seconds = stock_synthesis.StockTransformers(checkpoint, device), {}
    with fresh_corpus(64) as manifest:
        for translator.batch_size in (8, 8, 16, 32, 64):  # The first warms up.
            started = time.perf_counter()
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
    translator = load_stock(checkpoint, engine, device)
    gc.freeze()
    for languages, margins in CASES:
        settings = SynthesisSettings(corpora=["-"], to=languages, margins=margins, out="-")
        contenders = [
            Contender("earvox", partial(ours, loaded, checkpoint, settings), loaded.work),
            Contender("stock", partial(stock, translator, languages, margins), translator.work),
        ]
        title = f"{model} on {engine}, {len(languages)} x {len(margins)}"
        click.echo(
            f"Equal chains: {equal_share(*compare(title, contenders, count, repeats)):.1%}\n"
        )


if __name__ == "__main__":
    main()
