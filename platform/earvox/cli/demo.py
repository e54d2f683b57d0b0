import shutil
from pathlib import Path
from typing import TYPE_CHECKING

import click

from earvox.cli.run import follow, print_result
from earvox.errors import UserError

if TYPE_CHECKING:
    from earvox.pipelines.recipes.running import Result

CORPORA = {"train": (1200, 1), "test": (64, 2)}  # utterances, seed


@click.command()
@click.option(
    "--out",
    metavar="DIR",
    type=click.Path(file_okay=False, path_type=Path),
    default="runs/demo",
    show_default=True,
)
def demo(out: Path) -> None:
    """Make the bundled miniature model simultaneous, and compare before and after."""
    from earvox import miniature
    from earvox.miniature.speech import write_corpus

    if not (recipe := out / miniature.DEMO_RECIPE.name).exists():
        try:
            for name, (count, seed) in CORPORA.items():
                write_corpus(out / f"miniature-{name}", count, seed)
            shutil.copyfile(miniature.DEMO_RECIPE, recipe)
        except OSError as error:
            raise UserError(f"cannot write to {out} ({error.strerror}); change --out") from error
    result = follow(str(recipe))
    _draw_example(result)
    print_result(result)


def _draw_example(result: "Result") -> None:
    """The test utterance of middle length, whichever way it went."""
    from rich.console import Console

    from earvox import traces
    from earvox.cli.timeline import draw
    from earvox.records import BASE
    from earvox.runs.folder import RunFolder

    threshold = result.adapters[0].card.threshold
    rollouts = (r for table in RunFolder(result.sweeps[0]).tables() for r in traces.rollouts(table))
    found = [rollout for rollout in rollouts if rollout.point.value == threshold]
    found.sort(key=lambda r: (r.duration_seconds, r.utterance.id, r.point.adapter != BASE))
    middle = len(found) // 4 * 2
    console = Console()
    console.print("Before (base) and after training:")
    console.print(draw(found[middle : middle + 2], console.width))
    console.print()
