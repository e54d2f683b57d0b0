import click


@click.command()
@click.argument("sweeps", nargs=-1, required=True, metavar="SWEEP_DIR...")
@click.option("--out", required=True, metavar="DIR", help="Where the report is written.")
@click.option(
    "--latency",
    type=click.Choice(["laal", "al"], case_sensitive=False),
    default="laal",
    show_default=True,
    help="The measure of latency for frontiers and the budget.",
)
@click.option(
    "--budget",
    type=click.FloatRange(0),
    default=2.0,
    show_default=True,
    metavar="SECONDS",
    help="Name each curve's best value at or under this mean latency.",
)
def report(sweeps: tuple[str, ...], out: str, latency: str, budget: float) -> None:
    """Compare sweeps in one page, from their saved traces."""
    from earvox.report import page_uri, write_report
    from earvox.runs.folder import RunFolder

    folders, target = [RunFolder(uri) for uri in sweeps], RunFolder(out)
    for answer in write_report(folders, target, latency=latency, budget_seconds=budget):
        click.echo(answer)
    click.echo(f"Report: {page_uri(folders, target)}")
