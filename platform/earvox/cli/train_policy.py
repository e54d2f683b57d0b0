from typing import Any

import click

from earvox.cli import options


@click.command()
@click.argument("chains", metavar="TRACES_DIR")
@click.option("--out", metavar="DIR", help="The output folder. The same command again resumes.")
@click.option("--model", help="The model to stand in front of.  [default: the chains']")
@click.option("--llm", help="Train a Bestow too, around this causal language model.")
@click.option("--encoder", help="A pretrained streaming Conformer for it.  [default: a new one]")
@click.option("--size", type=click.Choice(["small", "paper"]), help="[default: by the model's]")
@click.option("--rank", type=int, help="Of the language model's LoRA.  [default: 8]")
@click.option("--block-seconds", type=float, help="[default: the chains'; 0.64 for a Bestow]")
@click.option("--to", type=options.CommaList(), help="[default: all of the traces' languages]")
@click.option("--margin", type=float, help="Which chains to learn.  [default: the lowest margin's]")
@click.option("--noise", metavar="DIR", help="Recordings to mix in, beside generated noise.")
@click.option("--updates", type=int, help="[default: by size and corpus]")
@click.option("--learning-rate", type=float, help="[default: by size]")
@click.option("--batch-size", type=int, help="Recordings in an update.  [default: by size]")
@options.fitting
def train_policy(**given: Any) -> None:
    """Train a wait policy on the output of synthesize or align."""
    options.require(given, out="runs/policy")
    from earvox.pipelines.training.settings import PolicySettings

    settings = PolicySettings.parse(**given)
    from earvox.pipelines.cluster import Cluster
    from earvox.pipelines.training import policy_job

    with Cluster() as cluster:
        record = policy_job.run(settings, cluster)
    selection, counts = record["selection"], record["counts"]
    click.echo(f"{'threshold':>9}{'chrF':>8}{'LAAL':>8}")
    for row in selection["thresholds"]:
        figures = f"{row['threshold']:>9g}{row['chrf']:>8.1f}{row['laal_seconds']:>6.2f} s"
        click.echo(figures + " *" * row["chosen"])
    click.echo(
        f"{'offline':>9}{selection['offline_chrf']:>8.1f}\n\n"
        "* The default: the fastest within 0.1 chrF of the best, against the withheld traces.\n"
        f"{counts['trained_chains']:,} traces trained on, {counts['selection_chains']:,} selected"
        f" on, {counts['rejected']:,} listed in rejected.jsonl\nOutput: {record['result']}"
    )
