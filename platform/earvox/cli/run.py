import logging
from typing import TYPE_CHECKING

import click

if TYPE_CHECKING:
    from earvox.pipelines.recipes.running import Result

log = logging.getLogger(__name__)


@click.command()
@click.argument("recipe", metavar="RECIPE.yaml")
@click.option("--out", metavar="DIR", help="In place of the recipe's output folder.")
@click.option("--dry-run", is_flag=True, help="Check the paths and settings, and print the plan.")
def run(recipe: str, out: str | None, dry_run: bool) -> None:
    """Synthesize, train, select, sweep and report, skipping what is finished."""
    if dry_run:
        from earvox.pipelines.recipes import checking
        from earvox.pipelines.recipes.recipe import load

        click.echo("\n".join(checking.plan(load(recipe, out))))
    else:
        print_result(follow(recipe, out))


def follow(uri: str, out: str | None = None) -> "Result":
    from earvox.pipelines.cluster import Cluster
    from earvox.pipelines.recipes import checking, running
    from earvox.pipelines.recipes.recipe import load

    recipe = load(uri, out)
    log.info("\n".join(checking.plan(recipe)))
    with Cluster() as cluster:
        return running.run(recipe, cluster)


def print_result(result: "Result") -> None:
    from earvox.report.labels import printable

    lines = [*map(str, result.answers), *(f"Adapter: {a.uri}" for a in result.adapters)]
    click.echo("\n".join(map(printable, [*lines, f"Report: {result.report}"])))
