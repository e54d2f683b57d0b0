"""What a recipe for adapters asks for, as the settings of its jobs."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import product
from typing import Any

from pydantic import Field

from earvox import uris
from earvox.pipelines.recipes.sections import (
    ReportSettings,
    Top,
    check_keys,
    job_settings,
    open_keys,
    spelled_out,
)
from earvox.pipelines.settings import Settings, SynthesisSettings
from earvox.pipelines.sweep_settings import SweepSettings
from earvox.pipelines.training.settings import TrainSettings
from earvox.pipelines.training.source import chosen
from earvox.prompts import ProtocolName

SECTIONS = {"synthesize", "train"}
# Keys that the recipe sets for each job, beside `out` and the shared ones.
SET_FOR_TRAINING = {"chains", "protocol", "margin", "features"}
FEATURES = ".earvox-features"  # shared by the trainings, and deleted after them


class _Grid(Settings, frozen=True):
    """One adapter is trained for each combination."""

    protocols: list[ProtocolName] = Field([])
    margins: list[float] = Field([])
    per_language: bool = False


@dataclass(frozen=True)
class Recipe:
    out: str
    synthesis: SynthesisSettings
    trainings: list[TrainSettings]
    sweeps: dict[str, SweepSettings]  # by name. The adapters and folders are filled in later.
    report: ReportSettings


def load(top: Top) -> Recipe:
    top.check(SECTIONS)
    chains = uris.join(top.out, "chains")
    synthesis = top.job(SynthesisSettings, "synthesize", top.shared | {"out": chains})
    trainings = _trainings(top.section("train"), synthesis, top.out)
    return Recipe(top.out, synthesis, trainings, top.sweeps(top.shared), top.report())


def _trainings(own: dict[str, Any], made: SynthesisSettings, out: str) -> list[TrainSettings]:
    spanned = spelled_out({key: own[key] for key in own.keys() & _Grid.model_fields}, out)
    grid = _Grid.parse_keys("train.", spanned)
    rest = {key: value for key, value in own.items() if key not in spanned}
    check_keys("train.", own, open_keys(TrainSettings, SET_FOR_TRAINING) | {*_Grid.model_fields})
    trainings = {}
    protocols: Collection[str | None] = grid.protocols or (None,)
    languages = [[language] for language in made.to] if grid.per_language else [made.to]
    for protocol, margin, to in product(protocols, grid.margins or made.margins, languages):
        chosen(made.to, made.margins, to, margin)
        name = "-".join([*filter(None, [protocol]), *to, f"margin{margin:g}"])
        given = {
            **{"chains": made.out, "protocol": protocol, "to": to, "margin": margin},
            **{"device": made.device, "engine": made.engine},
            "out": uris.join(out, "adapters", name),
            "features": uris.join(out, FEATURES),
        }
        trainings[name] = job_settings(TrainSettings, "train", rest, out, given)
    return list(trainings.values())
