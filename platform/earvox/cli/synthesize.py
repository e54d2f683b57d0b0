from typing import Any

import click

from earvox import samples
from earvox.cli import options
from earvox.cli.show import draw_run

SAMPLES_OUT = "runs/samples"


@click.command()
@options.corpus
@click.option("--to", type=options.CommaList(), help="The languages to translate into.")
@click.option(
    "--margins",
    type=options.CommaList(),
    help="How far below the best token's probability the anchor's may be.  [default: 0]",
)
@click.option(
    "--method",
    type=click.Choice(["shared", "literal"]),
    help="Both give the same chains; literal decodes every prefix.  [default: shared]",
)
@click.option("--out", metavar="DIR", help="The output folder. The same command again resumes.")
@options.model
@options.scale
def synthesize(corpora: tuple[str, ...], **given: Any) -> None:
    """Make translation chains from speech alone.

    A CORPUS is a folder of audio, LibriSpeech, Common Voice, CoVoST 2, FLEURS, a Parquet file or a
    manifest. With none, three bundled English sentences are translated into German and drawn.
    """
    if not corpora:
        given |= {"to": given["to"] or ["de"], "out": given["out"] or SAMPLES_OUT}
    options.require(given, to="de,zh", out="runs/chains")
    from earvox.pipelines.settings import SynthesisSettings

    settings = SynthesisSettings.parse(corpora=corpora or [str(samples.MANIFEST)], **given)
    from earvox.pipelines import synthesize as job
    from earvox.pipelines.cluster import Cluster

    with Cluster() as cluster:
        record = job.run(settings, cluster)
    if not corpora:
        draw_run(settings.out)
    _print_summary(record, settings.out)


def print_lags(record: dict[str, Any]) -> None:
    from rich.console import Console
    from rich.table import Table

    table = Table("language", "margin", "chains", "waits", "mean lag", "mean duration", box=None)
    for column in table.columns[1:]:
        column.justify = "right"
    for row in record["chains"]:
        table.add_row(
            row["target_language"],
            f"{row['margin']:g}",
            f"{row['chains']:,}",
            f"{row['wait_share']:.0%}",
            f"{row['mean_lag_seconds']:.2f} s",
            f"{row['mean_duration_seconds']:.2f} s",
        )
    Console().print(table)


def _print_summary(record: dict[str, Any], out: str) -> None:
    from earvox import uris

    print_lags(record)
    counts, anchors, timings = record["counts"], record["anchors"], record["timings"]
    click.echo(
        f"\n{counts['rows']:,} chains from {counts['inputs']:,} inputs, by"
        f" {record['settings']['model']}, in {timings['wall_seconds']:.0f} s\n"
        f"rejected.jsonl: {counts['rejected']:,} entries\n"
        f"audit.jsonl: {anchors['cleaned']:,} anchors cleaned, {anchors['quarantined']:,}"
        f" quarantined, {anchors['doubtful']:,} doubtful\n"
        f"Output: {uris.absolute(out)}"
    )
