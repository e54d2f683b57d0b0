import logging
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import click

from earvox.errors import printable

if TYPE_CHECKING:
    from earvox.pipelines.cluster import Cluster
    from earvox.pipelines.recipes.running import Result

log = logging.getLogger(__name__)


@click.command()
@click.argument("recipe", metavar="RECIPE.yaml")
@click.option("--out", metavar="DIR", help="In place of the recipe's output folder.")
@click.option("--dry-run", is_flag=True, help="Check the paths and settings, and print the plan.")
def run(recipe: str, out: str | None, dry_run: bool) -> None:
    """Synthesize or align, train, select, sweep and report, skipping what is finished."""
    if dry_run:
        click.echo("\n".join(_prepared(recipe, out)[0]))
    else:
        print_result(follow(recipe, out))


def _prepared(uri: str, out: str | None) -> tuple[list[str], Callable[["Cluster"], "Result"]]:
    """A recipe's plan, and what carries it out."""
    from earvox.pipelines.recipes import checking, policy, recipe, running
    from earvox.pipelines.recipes.sections import Top

    if policy.SECTION in (top := Top(uri, out)).values:
        return list((waiting := policy.PolicyRecipe(top)).plan()), waiting.run
    return list(checking.plan(adapters := recipe.load(top))), partial(running.run, adapters)


def follow(uri: str, out: str | None = None) -> "Result":
    from earvox.pipelines.cluster import Cluster

    plan, carry_out = _prepared(uri, out)
    log.info("\n".join(plan))
    with Cluster() as cluster:
        return carry_out(cluster)


def print_result(result: "Result") -> None:
    lines = [*map(str, result.answers), *(f"Adapter: {a.uri}" for a in result.adapters)]
    lines += (f"Trained: {folder}" for folder in result.made)
    click.echo("\n".join(map(printable, [*lines, f"Report: {result.report}"])))
