from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import click

from earvox.comet import DEFAULT_MODEL
from earvox.errors import UserError, printable

if TYPE_CHECKING:
    from earvox.pipelines.score import Result

Rows = Sequence[Mapping[str, Any]]
# The heading, the column of scores.csv and its format.
_FIGURES = (
    ("value", "value", "g"),
    ("chrF", "chrf", ".1f"),
    ("BLEU", "bleu", ".1f"),
    ("COMET", "comet", ".3f"),
    ("AL s", "al_seconds", ".2f"),
    ("LAAL s", "laal_seconds", ".2f"),
    ("empty", "empty", ","),
)
_FOR_TALKS = (
    ("LongYAAL", "long_yaal_seconds", ".2f"),
    ("StreamLAAL", "stream_laal_seconds", ".2f"),
)


@click.command()
@click.argument("folder", metavar="DIR")
@click.option(
    "--comet",
    metavar="MODEL",
    help="A COMET model's hub name, folder or .ckpt."
    f"  [default: the one that last scored DIR, else {DEFAULT_MODEL}]",
)
@click.option("--no-comet", is_flag=True, help="Score nothing new with COMET.")
@click.option(
    "--device", type=click.Choice(["auto", "cpu", "cuda"]), default="auto", help="COMET's."
)
@click.option(
    "--replicas", type=click.IntRange(1), help="Copies of COMET.  [default: as many as fit]"
)
def score(
    folder: str, comet: str | None, no_comet: bool, device: str, replicas: int | None
) -> None:
    """Score a sweep's saved traces, and write its scores.csv and report again."""
    if comet is not None and (no_comet or not comet):
        raise UserError("give either --comet with a model's name, or --no-comet")
    from earvox.metrics import comet_scores, sweep
    from earvox.pipelines import score as job
    from earvox.pipelines.cluster import Cluster
    from earvox.runs.folder import RunFolder

    sweep.check(run := RunFolder(folder))
    with run.locked(), Cluster() as cluster:
        earlier = comet_scores.read(run)
        model = comet or (earlier.model if earlier else DEFAULT_MODEL)
        result = job.run(run, cluster, None if no_comet else model, device, replicas)
    print_scores(result, warn=not comet)
    if comet and result.comet.problem:
        raise UserError(result.comet.problem)


def print_scores(result: "Result", *, warn: bool = True) -> None:
    """The scores on standard output. With `warn`, why COMET is missing goes to standard error."""
    lines = [*_table(result.rows), *_notes(result.rows), "", *map(str, result.answers)]
    click.echo("\n".join(map(printable, [*lines, f"Report: {result.report}"])))
    if warn and result.comet.problem:
        click.echo(printable(result.comet.problem), err=True)


def _table(rows: Rows) -> list[str]:
    """A heading for each curve, since an adapter's path would not fit beside the figures."""
    from earvox.report.labels import short_name

    varying = {k: {row[k] for row in rows} for k in ("adapter", "protocol", "policy")}
    varying = {name: values for name, values in varying.items() if len(values) > 1}
    has_talks = any(row["stream_laal_seconds"] is not None for row in rows)
    figures = _FIGURES + _FOR_TALKS if has_talks else _FIGURES
    lines, shown = ["language" + "".join(f" {name:>8}" for name, _, _ in figures)], ""
    for row in rows:
        if (curve := ", ".join(short_name(row[k], all_) for k, all_ in varying.items())) != shown:
            lines.append(f"{(shown := curve)}:")
        cells = ("-" if row[key] is None else format(row[key], f) for _, key, f in figures)
        language = ("  " if varying else "") + row["target_language"]
        lines.append(f"{language + _mark(row):<8}" + "".join(f" {cell:>8}" for cell in cells))
    return lines


def _mark(row: Mapping[str, Any]) -> str:
    return "*" if row["own_offline_references"] else ""


def _notes(rows: Rows) -> list[str]:
    notes = [f"COMET is {model}" for model in {row["comet_model"] for row in rows} if model]
    if kinds := {row["reference_kind"] for row in rows if _mark(row)}:
        which = "Some references" if "mixed" in kinds else "The references"
        notes.insert(0, f"* {which} are the model's own offline translations.")
    return notes
