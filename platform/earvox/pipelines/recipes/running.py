"""A recipe's jobs in order, on one cluster. Each job resumes, and so skips what is finished."""

import hashlib
import logging
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from earvox import storage, uris
from earvox.models.adapter import Adapter, find_adapter
from earvox.pipelines import score, sweep, synthesize
from earvox.pipelines.cluster import Cluster
from earvox.pipelines.recipes.checking import is_withheld
from earvox.pipelines.recipes.recipe import FEATURES, Recipe
from earvox.pipelines.recipes.sections import Swept
from earvox.pipelines.sweep_settings import SweepSettings
from earvox.pipelines.training import job as training
from earvox.pipelines.training.choosing import WITHHELD
from earvox.records import BASE
from earvox.report import Answer, page_uri, write_report
from earvox.runs.folder import RunFolder

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Result:
    adapters: list[Adapter]
    made: tuple[str, ...]  # the folders of a Bestow or a wait policy
    sweeps: list[str]  # their folders
    answers: list[Answer]
    report: str


def run(recipe: Recipe, cluster: Cluster) -> Result:
    log.info("Synthesizing chains.")
    synthesize.run(recipe.synthesis, cluster)
    # Adapters of one protocol and the same languages share a sweep, and the base's part in it.
    alike: dict[tuple[str, tuple[str, ...]], list[Adapter]] = defaultdict(list)
    for settings in recipe.trainings:
        log.info("Training %s.", uris.name(settings.out))
        log.info(training.run(settings, cluster)["selection"]["reason"])
        adapter = find_adapter(settings.out)
        alike[adapter.card.protocol, tuple(settings.to or ())].append(adapter)
    storage.delete_folder(uris.join(recipe.out, FEATURES))
    sweeps = [
        _sweep(recipe, name, test.model_copy(update={"to": to}), adapters, cluster)
        for name, test in recipe.sweeps.items()
        for (_, languages), adapters in alike.items()
        if (to := [language for language in languages if language in test.to])
    ]
    return reported(recipe, sweeps, [adapter for group in alike.values() for adapter in group])


def _sweep(
    recipe: Recipe, name: str, test: SweepSettings, adapters: list[Adapter], cluster: Cluster
) -> str:
    protocol = adapters[0].card.protocol
    given = {"adapter": [BASE, *(adapter.uri for adapter in adapters)], "protocol": [protocol]}
    home, revisions = uris.parent(adapters[0].uri), [adapter.revision for adapter in adapters]
    return swept(recipe, f"{name}-{protocol}", test, given, home, revisions, cluster)


def swept(
    recipe: Swept,
    name: str,
    test: SweepSettings,
    given: dict[str, Any],
    training: str,
    revisions: list[str],
    cluster: Cluster,
) -> str:
    """Sweep what is `given`, which the folder `training` holds. Returns the sweep's folder."""
    given = given | {"model": None}  # What was trained names it, at the right revision.
    if is_withheld(recipe, test):
        given["corpora"] = [uris.join(training, WITHHELD)]
    # New weights or an edited section get a new folder, so that nothing before it is repeated.
    made_by = test.model_dump(exclude_defaults=True, exclude={"model"}), revisions
    mark = hashlib.sha256(ascii(made_by).encode()).hexdigest()[:6]
    out = uris.join(recipe.out, "sweeps", "-".join([name, *test.to, mark]))
    log.info("Sweeping %s.", uris.name(out))
    result: score.Result = sweep.run(test.model_copy(update={**given, "out": out}), cluster)[1]
    if result.comet.problem:
        log.warning(result.comet.problem)
    return out


def reported(recipe: Swept, sweeps: list[str], adapters: list[Adapter], *made: str) -> Result:
    folders, out, shown = list(map(RunFolder, sweeps)), RunFolder(recipe.out), recipe.report
    answers = write_report(folders, out, latency=shown.latency, budget_seconds=shown.budget)
    return Result(adapters, made, sweeps, answers, page_uri(folders, out))
