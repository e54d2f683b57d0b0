from pathlib import Path

import click


@click.command()
@click.argument("folder", metavar="DIR", type=click.Path(file_okay=False, path_type=Path))
@click.option("--count", type=click.IntRange(1), default=200, show_default=True)
@click.option("--seed", type=int, default=0, show_default=True)
def miniature(folder: Path, count: int, seed: int) -> None:
    """Write a corpus that `--model miniature` can translate, with true references."""
    from earvox.miniature.speech import write_corpus

    click.echo(write_corpus(folder, count, seed))
