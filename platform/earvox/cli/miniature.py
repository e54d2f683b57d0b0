from pathlib import Path

import click

from earvox.cli import options


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--count", type=click.IntRange(1), default=200, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True)
@click.option(
    "--pace", type=click.Choice(["mixed", "fast", "slow"]), default="mixed", show_default=True
)
@click.option("--times", metavar="DIR", help="Also write true token times, as `align` would.")
@click.option("--to", type=options.CommaList(), default="fr", show_default=True, help="Of --times.")
def miniature(
    folder: Path, count: int, seed: int, pace: str, times: str | None, to: list[str]
) -> None:
    """Write a corpus that `--model miniature` can translate, with true references."""
    from earvox.miniature.speech import write_corpus

    click.echo(manifest := write_corpus(folder, count, seed, pace))
    if times:
        from earvox.pipelines import true_times

        true_times.write(manifest, to, times)
