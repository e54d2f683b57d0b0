"""Everything about a recipe that can be checked before its first job runs."""

from collections.abc import Iterator

from earvox import uris
from earvox.corpora import read_corpora
from earvox.engines import check_installed
from earvox.errors import UserError
from earvox.models import checkpoint
from earvox.pipelines import choices, resume, sweep
from earvox.pipelines.recipes.recipe import Recipe
from earvox.pipelines.recipes.sections import WITHHELD, Swept
from earvox.pipelines.settings import CorpusJob
from earvox.pipelines.sweep_settings import SweepSettings
from earvox.records import AudioSource
from earvox.runs.folder import RunFolder
from earvox.runs.inventory import Inventory, take_inventory


def is_withheld(recipe: Swept, settings: SweepSettings) -> bool:
    return settings.corpora == [uris.join(recipe.out, WITHHELD)]


def plan(recipe: Recipe) -> Iterator[str]:
    """A line for each step. A mistake raises UserError."""
    made = recipe.synthesis
    earlier = RunFolder(made.out).record() or {}
    name = made.model or earlier.get("settings", {}).get("model")
    # The default depends on the cluster's GPUs, so without a name the jobs check the model.
    model = checkpoint.find(name) if name else None
    if made.engine != "auto":
        check_installed(made.engine)
    speech = usable(made, model)
    margins = ",".join(f"{margin:g}" for margin in made.margins)
    yield line(
        f"synthesize {counted(speech)} into {','.join(made.to)} at margins {margins}"
        f" with {name or 'the default model'}",
        made.out,
    )
    for training in recipe.trainings:
        training.check_installed()
        protocol = training.protocol_for(model) if model else training.protocol
        to = ",".join(training.to or ())
        if before := resume.earlier_training(folder := RunFolder(training.out)):
            asked = training.model_dump() | {"protocol": protocol or before["settings"]["protocol"]}
            resume.check_same(folder, before, before | {"settings": asked})
        yield line(f"train {protocol or 'for'} {to} at margin {training.margin:g}", training.out)
    yield from sweeps(recipe, made.to, {u.audio for u in speech.utterances()}, model)


def sweeps(
    recipe: Swept, to: list[str], heard: set[AudioSource], model: checkpoint.Checkpoint | None
) -> Iterator[str]:
    for test, settings in recipe.sweeps.items():
        if absent := set(settings.to) - set(to):
            raise UserError(f"sweep.{test}.to has {absent.pop()}, which is not trained; drop it")
        settings.check()
        sweep.lead_in_for(settings)
        what = "the withheld utterances"
        if not is_withheld(recipe, settings):
            what = counted(tested := usable(settings, model))
            met = [u.id for u in tested.utterances() if u.audio in heard]
            if met and not settings.allow_trained_on:
                raise UserError(
                    f"sweep.{test} shares {len(met)} utterances with training, such as {met[0]};"
                    " use other ones, or set allow_trained_on"
                )
        yield f"sweep {test}: {what}, by {','.join(settings.policy)}"
    yield f"report to {uris.join(recipe.out, 'report.html')}"


def usable(settings: CorpusJob, model: checkpoint.Checkpoint | None) -> Inventory:
    records = read_corpora(settings.corpora, split=settings.split, limit=settings.limit)
    inventory = take_inventory(records, settings.source)
    if not inventory.fingerprints:
        first = inventory.rejections[0].reason if inventory.rejections else "it is empty"
        raise UserError(f"nothing in {settings.corpora[0]} is usable ({first}); check the path")
    if model:
        choices.check_languages(model, inventory.languages, settings.to)
        settings.longest_seconds(model.abilities.max_seconds)
    return inventory


def counted(inventory: Inventory) -> str:
    bad = f" ({len(inventory.rejections):,} rejected)" if inventory.rejections else ""
    return f"{len(inventory.fingerprints):,} utterances{bad}"


def line(step: str, out: str) -> str:
    record = RunFolder(out).record()
    state = "" if not record else " (finished before)" if record["complete"] else " (started)"
    return f"{step} -> {out}{state}"
