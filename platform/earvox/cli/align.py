from typing import Any

import click

from earvox.cli import options
from earvox.cli.synthesize import print_lags
from earvox.errors import UserError


@click.command()
@options.corpus
@click.option("--to", type=options.CommaList(), help="The languages of the translations to time.")
@click.option("--out", metavar="DIR", help="The output folder. The same command again resumes.")
@click.option("--from", "source", help="The spoken language, unless the corpus names it.")
@click.option("--model", help="A CTC recogniser.  [default: wav2vec2-base-960h, for English]")
@click.option("--word-model", help="An encoder of both languages.  [default: multilingual BERT]")
@click.option("--block-seconds", type=float, help="The times' resolution.  [default: 0.16]")
@click.option("--device", type=click.Choice(["auto", "cpu", "cuda"]))
@click.option("--replicas", type=int, help="Copies of the models.  [default: as many as fit]")
def align(corpora: tuple[str, ...], **given: Any) -> None:
    """Time each word of a corpus's translations by its transcripts, for train-policy."""
    if not corpora:
        raise UserError("no corpus was given; name one with transcripts and translations")
    options.require(given, to="fr", out="runs/times")
    from earvox.pipelines.settings import AlignSettings

    settings = AlignSettings.parse(corpora=corpora, **given)
    from earvox.pipelines import align as job
    from earvox.pipelines.cluster import Cluster

    with Cluster() as cluster:
        record = job.run(settings, cluster)
    print_lags(record)
    click.echo(
        f"\nrejected.jsonl: {record['counts']['rejected']:,} entries\nOutput: {settings.out}"
    )
