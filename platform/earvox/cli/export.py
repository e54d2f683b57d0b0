import click


@click.command()
@click.argument("folder", metavar="DIR")
@click.option(
    "--format",
    "tool",
    type=click.Choice(["simuleval", "omnisteval"]),
    required=True,
    help="The scorer.",
)
@click.option("--out", metavar="DIR", required=True, help="The output folder.")
@click.option(
    "--elapsed",
    type=click.Choice(["live", "cumulative"]),
    default="live",
    show_default=True,
    help="Computation-aware times: a live listener's, as in scores.csv, or SimulEval's own.",
)
def export(folder: str, tool: str, out: str, elapsed: str) -> None:
    """Write a sweep for SimulEval or OmniSTEval to score.

    Prints the scoring commands, as a shell script.
    """
    from earvox import exports, uris
    from earvox.runs.folder import RunFolder

    written = exports.export(RunFolder(folder), tool, out, elapsed)
    click.echo(f"# Computation-aware times are {elapsed} ({exports.ELAPSED[elapsed]}).")
    if tool == "simuleval":
        click.echo("# With --computation-aware, SimulEval 1.1.4 makes every column so.")
    if out.startswith(uris.S3):
        click.echo("# The tools read local files: run these in a copy of the output folder.")
    for one in written:
        counts = {
            "utterances": one.utterances,
            "empty": one.empty,
            "against the model's own translation": one.own_references,
            "left out for lack of a reference": one.left_out,
        }
        summary = ", ".join(f"{count:,} {kind}" for kind, count in counts.items() if count)
        click.echo(f"\n# {'/'.join(one.uri.split('/')[-2:])}: {summary}")
        click.echo("\n".join(one.commands) or "# There is nothing that this tool can score.")
