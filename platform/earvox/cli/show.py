from collections.abc import Sequence

import click

from earvox.cli import options
from earvox.errors import UserError

SHOWN = 5


@click.command()
@click.argument("folder", metavar="DIR")
@click.option("--id", "ids", multiple=True, help="Draw this utterance. May be repeated.")
@click.option("--to", type=options.CommaList(), help="Draw only these languages.")
@click.option(
    "--limit", type=click.IntRange(1), default=SHOWN, show_default=True, help="Utterances to draw."
)
def show(folder: str, ids: Sequence[str], to: Sequence[str] | None, limit: int) -> None:
    """Draw a run's traces on a timeline."""
    draw_run(folder, ids, to or (), max(limit, len(ids)))


def draw_run(uri: str, ids: Sequence[str] = (), to: Sequence[str] = (), limit: int = SHOWN) -> None:
    from itertools import groupby, islice

    import pyarrow.compute as pc
    from rich.console import Console

    from earvox import traces
    from earvox.cli.timeline import draw
    from earvox.languages import language_code
    from earvox.runs.folder import RunFolder

    folder = RunFolder(uri)
    if folder.record() is None:
        raise UserError(f"{folder.uri} holds no run.json; give a job's --out folder")
    wanted = pc.scalar(True)
    for column, values in {"id": ids, "target_language": [language_code(t) for t in to]}.items():
        if values:
            wanted &= pc.field(column).isin(values)
    found = (t for table in folder.tables() for t in traces.either(table.filter(wanted)))
    # An utterance's rows are written together.
    utterances = {
        name: list(rows) for name, rows in islice(groupby(found, lambda t: t.utterance.id), limit)
    }
    if missing := [name for name in ids if name not in utterances]:
        raise UserError(f"{folder.uri} has no such trace for {missing[0]}; see its rejected.jsonl")
    if not utterances:
        raise UserError(
            f"{folder.uri} has no such traces; check --to, or let the job finish a batch"
        )
    console = Console()
    for rows in utterances.values():
        console.print(draw(rows, console.width))
        console.print()
