"""What a recipe asks for, as the settings of its jobs."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from difflib import get_close_matches
from itertools import product
from typing import Any, Literal, TypeVar

from pydantic import Field

from earvox import storage
from earvox.errors import UserError
from earvox.models import checkpoint
from earvox.pipelines.recipes import document
from earvox.pipelines.settings import Settings
from earvox.pipelines.sweep_settings import SweepSettings
from earvox.pipelines.synthesize import SynthesisSettings
from earvox.pipelines.training.settings import TrainSettings
from earvox.pipelines.training.source import chosen
from earvox.prompts import ProtocolName

Kind = TypeVar("Kind", bound=Settings)
SHARED = {"model", "from", "to", "engine", "device", "block_seconds"}
SECTIONS = {"synthesize", "train", "sweep", "report"}
# Keys that the recipe sets for each job, beside `out` and the shared ones.
SET_FOR_TRAINING = {"chains", "protocol", "margin", "features"}
SET_FOR_SWEEPS = {"adapter", "protocol", "endpoint", "paced", "streams"}
COMMA_LISTS = {"to", "margins", "protocols", "policy", "values", "loggers"}
FEATURES = ".earvox-features"  # shared by the trainings, and deleted after them
WITHHELD = "withheld"  # the name of the sweep that is made when the recipe has none


class _Grid(Settings, frozen=True):
    """One adapter is trained for each combination."""

    protocols: list[ProtocolName] = Field([])
    margins: list[float] = Field([])
    per_language: bool = False


class ReportSettings(Settings, frozen=True):
    budget: float = Field(2.0, ge=0)
    latency: Literal["laal", "al"] = "laal"


@dataclass(frozen=True)
class Recipe:
    out: str
    synthesis: SynthesisSettings
    trainings: list[TrainSettings]
    sweeps: dict[str, SweepSettings]  # by name. The adapters and folders are filled in later.
    report: ReportSettings


def load(uri: str, out: str | None = None) -> Recipe:
    """Paths in the file are relative to its folder. `out` replaces the file's."""
    uri = storage.absolute(uri)
    top = document.read(uri)
    _check_keys("", top, SHARED | SECTIONS | {"out"})
    parts = {name: document.section(name, top.pop(name, None)) for name in sorted(SECTIONS)}
    top = _spelled_out(top, home := storage.parent(uri))
    if not isinstance(out := out or top.get("out"), str):
        raise UserError(f"{uri} names no output folder; add `out: runs/study`, or give --out")
    out = storage.absolute(out)
    shared = {"source" if key == "from" else key: top[key] for key in top.keys() & SHARED}
    chains = storage.join(out, "chains")
    synthesis = _job(
        SynthesisSettings, "synthesize", parts["synthesize"], home, shared | {"out": chains}
    )
    tests = {
        name: document.section(f"sweep.{name}", v) for name, v in _named(parts["sweep"]).items()
    }
    sweeps = {
        name: _job(SweepSettings, f"sweep.{name}", own, home, shared | {"out": out}, SET_FOR_SWEEPS)
        for name, own in tests.items()
    }
    _check_keys("report.", parts["report"], ReportSettings.model_fields)
    report = ReportSettings.parse_keys("report.", parts["report"])
    return Recipe(out, synthesis, _trainings(parts["train"], synthesis, out), sweeps, report)


def _named(sweep: dict[str, Any]) -> dict[str, Any]:
    """`sweep` holds one test set's keys, or several test sets by name."""
    if not sweep or not all(isinstance(value, dict) for value in sweep.values()):
        return {"test" if "corpora" in sweep else WITHHELD: {"corpora": [], **sweep}}
    if odd := [name for name in sweep if not re.fullmatch(r"\w[\w.]{0,63}", name)]:
        raise UserError(f"sweep.{odd[0]}: this names a folder; use letters, digits and _")
    return {name: {"corpora": []} | own if name == WITHHELD else own for name, own in sweep.items()}


def _trainings(own: dict[str, Any], made: SynthesisSettings, out: str) -> list[TrainSettings]:
    spanned = _spelled_out({key: own[key] for key in own.keys() & _Grid.model_fields}, out)
    grid = _Grid.parse_keys("train.", spanned)
    rest = {key: value for key, value in own.items() if key not in spanned}
    _check_keys("train.", own, _open_keys(TrainSettings, SET_FOR_TRAINING) | {*_Grid.model_fields})
    trainings = {}
    protocols: Collection[str | None] = grid.protocols or (None,)
    languages = [[language] for language in made.to] if grid.per_language else [made.to]
    for protocol, margin, to in product(protocols, grid.margins or made.margins, languages):
        chosen(made.to, made.margins, to, margin)
        name = "-".join([*filter(None, [protocol]), *to, f"margin{margin:g}"])
        given = {
            **{"chains": made.out, "protocol": protocol, "to": to, "margin": margin},
            **{"device": made.device, "engine": made.engine},
            "out": storage.join(out, "adapters", name),
            "features": storage.join(out, FEATURES),
        }
        trainings[name] = _job(TrainSettings, "train", rest, out, given)
    return list(trainings.values())


def _open_keys(kind: type[Settings], reserved: Collection[str]) -> set[str]:
    return kind.model_fields.keys() - SHARED - {"out", "source", *reserved}


def _job(
    kind: type[Kind],
    name: str,
    own: dict[str, Any],
    home: str,
    given: dict[str, Any],
    reserved: Collection[str] = (),
) -> Kind:
    is_sweep = kind is SweepSettings  # A test set may have its own languages.
    _check_keys(
        f"{name}.", own, _open_keys(kind, reserved) | ({"from", "to"} if is_sweep else set())
    )
    own = {"source" if key == "from" else key: v for key, v in _spelled_out(own, home).items()}
    if name == f"sweep.{WITHHELD}" and not own["corpora"]:
        own["corpora"] = [storage.join(given["out"], WITHHELD)]  # Each adapter lists its own.
    return kind.parse_keys(f"{name}.", given | own, unprefixed=given.keys() - own.keys())


def _check_keys(prefix: str, given: Collection[str], known: Collection[str]) -> None:
    for key in (key for key in given if key not in known):
        close = get_close_matches(key, list(known), 1, 0.7)
        fix = f"did you mean {close[0]}?" if close else f"use {', '.join(sorted(known))}"
        raise UserError(f"{prefix}{key} is no key of a recipe; {fix}")


def _spelled_out(values: Mapping[str, Any], home: str) -> dict[str, Any]:
    """With lists as lists, and paths from the recipe's folder."""

    def path(text: Any) -> Any:
        if not isinstance(text, str) or ("://" in text and not text.startswith(storage.S3)):
            return text  # The settings say what is wrong with it.
        return storage.absolute(text) if text.startswith("~") else storage.join(home, text)

    found = dict(values)
    for key, value in values.items():
        if key in COMMA_LISTS and isinstance(value, str):
            found[key] = [item.strip() for item in value.split(",")]
        elif key == "corpora":
            found[key] = list(map(path, value if isinstance(value, list) else [value]))
        elif key == "split" and isinstance(value, list):
            found[key] = ",".join(map(str, value))
        elif key == "comet" and str(value).lower() in ("none", "no", "false", "off"):
            found[key] = ""
        elif key in ("out", "noise") or (
            key in ("model", "comet") and _is_local(path(value), value)
        ):
            found[key] = path(value)
    return found


def _is_local(uri: Any, name: Any) -> bool:
    """Whether a model's name is a path, not a hub's name."""
    if not isinstance(name, str) or name == checkpoint.MINIATURE:
        return False
    return name.startswith(".") or storage.is_folder(uri) or storage.is_file(uri)
