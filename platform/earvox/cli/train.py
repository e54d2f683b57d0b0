from typing import Any

import click

from earvox.cli import options

_LIST = options.CommaList()
# The heading, the column of selection.csv and its format.
_FIGURES = (
    ("full chrF", "full_audio_chrf", ".1f"),
    ("mean chrF", "mean_chrf", ".1f"),
    ("attainable", "attainable_chrf", ".1f"),
    ("partial", "productive_partial_chrf", ".1f"),
    ("wait acc.", "wait_balanced_accuracy", ".3f"),
    ("rank", "mean_rank", ".2f"),
)


@click.command()
@click.argument("chains", metavar="CHAINS_DIR")
@click.option("--out", metavar="DIR", help="The output folder. The same command again resumes.")
@click.option(
    "--protocol",
    type=click.Choice(["multi-turn", "single-turn"]),
    help="[default: multi-turn; single-turn for Whisper]",
)
@click.option("--to", type=_LIST, help="The adapter's languages.  [default: all of the chains']")
@click.option("--margin", type=float, help="Which chains to learn.  [default: the lowest margin's]")
@click.option("--updates", type=int, help="[default: by model and corpus; at most 6000]")
@click.option("--learning-rate", type=float, help="[default: by model; 5e-6 for the 7B]")
@click.option("--batch-size", type=int, help="Chains in an update.  [default: 64 rows for the 7B]")
@click.option("--rank", type=int, help="LoRA's rank.  [default: 32]")
@click.option(
    "--delays",
    type=float,
    metavar="SHARE",
    help="Of chains whose commitments are delayed at random; 0 is the paper's.  [default: 1]",
)
@click.option("--candidates", type=int, help="Checkpoints to select among.  [default: 3]")
@click.option("--features", metavar="DIR", help="Keep the encoded audio here, for other trainings.")
@options.fitting
def train(**given: Any) -> None:
    """Train a LoRA adapter on chains, and select its best checkpoint."""
    options.require(given, out="runs/adapter")
    from earvox.pipelines.training.settings import TrainSettings

    settings = TrainSettings.parse(**given)
    from earvox.pipelines.cluster import Cluster
    from earvox.pipelines.training import job

    with Cluster() as cluster:
        record = job.run(settings, cluster)
    _print_selection(record, settings.out)


def _print_selection(record: dict[str, Any], out: str) -> None:
    rows, counts = record["selection"]["candidates"], record["counts"]
    figures = [figure for figure in _FIGURES if figure[1] in rows[0]]
    click.echo(f"{'candidate':<17}" + "".join(f"{heading:>11}" for heading, _, _ in figures))
    for row in rows:
        cells = ("-" if row[key] is None else format(row[key], form) for _, key, form in figures)
        name = row["candidate"] + " *" * row["chosen"]
        click.echo(f"{name:<17}" + "".join(f"{cell:>11}" for cell in cells))
    chosen = next(row for row in rows if row["chosen"])
    click.echo(
        f"\n* {record['selection']['reason']}\n"
        f"Its threshold, {chosen['threshold']:g}, gives chrF {chosen['chrf']:.1f} at LAAL"
        f" {chosen['laal_seconds']:.2f} s against the base model's offline translations.\n"
        f"{counts['trained_chains']:,} chains trained on, {counts['selection_chains']:,} selected"
        f" on, {counts['rejected']:,} listed in rejected.jsonl\n"
        f"Adapter: {out}/adapter"
    )
