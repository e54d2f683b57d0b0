"""Every benchmark in turn, each beside its baseline, and then one table.

It takes about 80 minutes on two cores. Name some PARTS to run only those.
"""

import json
import os
import secrets
import shutil
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import click

import figures
from harness import SEED_VARIABLE, fresh_corpus

HERE = Path(__file__).parent
PYTHON = sys.executable
PARTS = "synthesis", "vllm", "sweep", "training", "streams", "whisper", "interfaces"
# Utterances for synthesis, sweeps and training; streams in the first trial; repeats.
COUNTS = {"miniature": (48, 32, 48, 80, 2), "tenth": (6, 4, 8, 2, 1), "7b": (256, 128, 256, 64, 2)}


def commands(
    part: str, size: str, model: object, adapter: Path, core: bool, speech: tuple[str, str] | None
) -> Iterator[list[object]]:
    chains, swept, trained, streams, repeats = COUNTS[size]
    device = "cuda" if size == "7b" else "cpu"
    own, adapted = ["--model", model, "--repeats", repeats], ["--adapter", adapter]
    if part == "synthesis" or (part == "vllm" and not core and size != "7b"):
        engine = "vllm" if part == "vllm" else "transformers"
        yield ["synthesis.py", *own, "--count", chains, "--engine", engine, "--device", device]
    elif part == "sweep":
        yield ["sweep.py", *own, *adapted, "--count", swept, *["--simuleval"] * (not core)]
    elif part == "training":
        workers = 1 if device == "cuda" else 2
        launch = f"-m torch.distributed.run --nproc-per-node {workers} --master-addr 127.0.0.1"
        yield [*launch.split(), "training.py", *own, "--count", trained, *["--no-zero"] * core]
    elif part == "streams":
        script = "streams_in_process.py" if core or size == "7b" else "streams.py"
        yield [script, *adapted, "--first", streams, "--seconds", 16]
    elif part == "whisper" and speech and size == "miniature" and not core:
        yield ["live_whisper.py", Path(speech[0]).absolute(), "--from", speech[1]]
    elif part == "interfaces" and size == "miniature" and not core:
        yield ["interfaces.py", *adapted]


def call(*arguments: object, check: bool = False) -> bool:
    command = [PYTHON, *map(str, arguments)]
    click.secho(" ".join(command[1:]), bold=True)
    return not subprocess.run(command, cwd=HERE, check=check).returncode


def prepared(out: Path, size: str, adapter: Path | None) -> tuple[object, Path]:
    """The model and an adapter of it. What an earlier run made in `out` is used again."""
    if not adapter and not ((adapter := out / "trained") / "adapter").exists():
        with fresh_corpus(1200) as manifest:
            chains, jobs = manifest.with_name("chains"), HERE.parent / "jobs"
            options = "--model", "miniature", "--to", "de", "--out", chains
            call(jobs / "synthesize.py", manifest, *options, check=True)
            call(jobs / "train.py", chains, "--candidates", 1, "--out", adapter, check=True)
    if size == "miniature":
        return size, adapter
    if not (out / size / "adapter" / "earvox.json").exists():
        shutil.rmtree(out / size, ignore_errors=True)
        call("enlarge.py", out / size, "--size", size, "--adapter", adapter, check=True)
    return out / size / "model", out / size / "adapter"


@click.command(help=__doc__)
@click.argument("parts", nargs=-1, type=click.Choice(PARTS), metavar=f"[{'|'.join(PARTS)}]...")
@click.option("--out", type=click.Path(resolve_path=True, path_type=Path), default="runs/bench")
@click.option(
    "--size",
    "sizes",
    type=click.Choice(list(COUNTS)),
    default=["miniature", "tenth"],
    multiple=True,
    help="Of the Omni model; 7b is for a GPU.  [default: miniature and tenth]",
)
@click.option(
    "--adapter",
    type=click.Path(exists=True, resolve_path=True, path_type=Path),
    help="A multi-turn one of the miniature, into German.  [default: one is trained]",
)
@click.option("--speech", nargs=2, metavar="CORPUS LANGUAGE", help="With English references.")
@click.option("--core", is_flag=True, help="Without Ray, vLLM, DeepSpeed or the other tools.")
@click.option("--seed", default=lambda: secrets.randbelow(10**6), help="[default: a new one]")
def main(
    parts: tuple[str, ...],
    out: Path,
    sizes: list[str],
    adapter: Path | None,
    speech: tuple[str, str] | None,
    core: bool,
    seed: int,
) -> None:
    if core and not adapter:
        raise click.UsageError("training an adapter needs Ray; with --core, give --adapter")
    if "7b" not in sizes:
        os.environ["CUDA_VISIBLE_DEVICES"] = ""
    out.mkdir(parents=True, exist_ok=True)
    (stated := out / "figures.jsonl").write_text("")
    os.environ |= {figures.VARIABLE: str(stated), SEED_VARIABLE: str(seed)}
    lines, failed = ["| Model | Work | earvox | Baseline | Ratio |", "|---" * 5 + "|"], []
    for size in sizes:
        model, own = prepared(out, size, adapter)
        for part in parts or PARTS:
            before = len(stated.read_text().splitlines())
            if not all(call(*c) for c in commands(part, size, model, own, core, speech)):
                failed.append(f"{part} of {size}")
            for row in map(json.loads, stated.read_text().splitlines()[before:]):
                lines.append(f"| {' | '.join([part if part == 'whisper' else size, *row])} |")
    (out / "results.md").write_text(table := "\n".join([*lines, "", f"Seed {seed}.", ""]))
    click.echo(f"\n{table}")
    if failed:
        raise click.ClickException(f"these failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
