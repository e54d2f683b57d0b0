"""What all recipes have: shared keys, sections that are jobs' settings, sweeps and a report."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from typing import Any, Literal, Protocol, TypeVar

from pydantic import Field

from earvox import storage, uris
from earvox.errors import UserError
from earvox.lists import comma_list
from earvox.models import checkpoint
from earvox.pipelines.recipes import document
from earvox.pipelines.settings import Settings
from earvox.pipelines.sweep_settings import SweepSettings

Kind = TypeVar("Kind", bound=Settings)
SHARED = {"model", "from", "to", "engine", "device", "block_seconds"}
SET_FOR_SWEEPS = {"adapter", "wait_policy", "protocol", "endpoint", "paced", "streams"}
MODELS = {"model", "comet", "llm", "encoder", "word_model"}  # hub names, or paths
COMMA_LISTS = {"to", "margins", "protocols", "policy", "values", "loggers"}
WITHHELD = "withheld"  # the name of the sweep that is made when the recipe has none


class ReportSettings(Settings, frozen=True):
    budget: float = Field(2.0, ge=0)
    latency: Literal["laal", "al"] = "laal"


class Swept(Protocol):
    @property
    def out(self) -> str: ...

    @property
    def sweeps(self) -> dict[str, SweepSettings]: ...

    @property
    def report(self) -> ReportSettings: ...


class Top:
    """A recipe's file. Its paths are relative to its folder, and `out` replaces its own."""

    def __init__(self, uri: str, out: str | None = None) -> None:
        self._uri = uris.absolute(uri)
        self._home = uris.parent(self._uri)
        self.values = spelled_out(document.read(self._uri), self._home)
        self._out = out or self.values.get("out")
        keys = self.values.keys() & SHARED
        self.shared = {"source" if key == "from" else key: self.values[key] for key in keys}

    def check(self, sections: Collection[str], shared: Collection[str] = SHARED) -> None:
        check_keys("", self.values, {*shared, *sections, "sweep", "report", "out"})

    @property
    def out(self) -> str:
        if not isinstance(self._out, str):
            raise UserError(
                f"{self._uri} names no output folder; add `out: runs/study`, or give --out"
            )
        return uris.absolute(self._out)

    def section(self, name: str) -> dict[str, Any]:
        return document.section(name, self.values.get(name))

    def job(
        self,
        kind: type[Kind],
        name: str,
        given: dict[str, Any],
        reserved: Collection[str] = (),
        own: Collection[str] = (),
    ) -> Kind:
        """The section may not set the `reserved` keys, and may set its `own` of the shared."""
        return job_settings(kind, name, self.section(name), self._home, given, reserved, own)

    def sweeps(self, shared: dict[str, Any]) -> dict[str, SweepSettings]:
        """By name. What was trained, and the folders, are filled in later."""
        given, tests = shared | {"out": self.out}, {}
        for name, values in _named(self.section("sweep")).items():
            own = document.section(key := f"sweep.{name}", values)
            tests[name] = job_settings(
                SweepSettings, key, own, self._home, given, SET_FOR_SWEEPS, {"from", "to"}
            )
        return tests

    def report(self) -> ReportSettings:
        check_keys("report.", self.section("report"), ReportSettings.model_fields)
        return ReportSettings.parse_keys("report.", self.section("report"))


def _named(sweep: dict[str, Any]) -> dict[str, Any]:
    """`sweep` holds one test set's keys, or several test sets by name."""
    if not sweep or not all(isinstance(value, dict) for value in sweep.values()):
        return {"test" if "corpora" in sweep else WITHHELD: {"corpora": [], **sweep}}
    if odd := [name for name in sweep if not re.fullmatch(r"\w[\w.]{0,63}", name)]:
        raise UserError(f"sweep.{odd[0]}: this names a folder; use letters, digits and _")
    return {name: {"corpora": []} | own if name == WITHHELD else own for name, own in sweep.items()}


def open_keys(kind: type[Settings], reserved: Collection[str]) -> set[str]:
    return kind.model_fields.keys() - SHARED - {"out", "source", *reserved}


def job_settings(
    kind: type[Kind],
    name: str,
    own: dict[str, Any],
    home: str,
    given: dict[str, Any],
    reserved: Collection[str] = (),
    unshared: Collection[str] = (),
) -> Kind:
    check_keys(f"{name}.", own, {*open_keys(kind, reserved), *unshared})
    own = {"source" if key == "from" else key: v for key, v in spelled_out(own, home).items()}
    if name == f"sweep.{WITHHELD}" and not own["corpora"]:
        own["corpora"] = [uris.join(given["out"], WITHHELD)]  # Each adapter lists its own.
    return kind.parse_keys(f"{name}.", given | own, unprefixed=given.keys() - own.keys())


def check_keys(prefix: str, given: Collection[str], known: Collection[str]) -> None:
    for key in (key for key in given if key not in known):
        close = get_close_matches(key, list(known), 1, 0.7)
        fix = f"did you mean {close[0]}?" if close else f"use {', '.join(sorted(known))}"
        raise UserError(f"{prefix}{key} is no key of a recipe; {fix}")


def spelled_out(values: Mapping[str, Any], home: str) -> dict[str, Any]:
    """With lists as lists, and paths from the recipe's folder."""

    def path(text: Any) -> Any:
        if not isinstance(text, str) or ("://" in text and not text.startswith(uris.S3)):
            return text  # The settings say what is wrong with it.
        return uris.absolute(text) if text.startswith("~") else uris.join(home, text)

    found = dict(values)
    for key, value in values.items():
        if key in COMMA_LISTS and isinstance(value, str):
            found[key] = comma_list(value)
        elif key == "corpora":
            found[key] = list(map(path, value if isinstance(value, list) else [value]))
        elif key == "split" and isinstance(value, list):
            found[key] = ",".join(map(str, value))
        elif key == "comet" and str(value).lower() in ("none", "no", "false", "off"):
            found[key] = ""
        elif key in ("out", "noise", "traces") or (key in MODELS and _is_local(path(value), value)):
            found[key] = path(value)
    return found


def _is_local(uri: Any, name: Any) -> bool:
    """Whether a model's name is a path, not a hub's name."""
    if not isinstance(name, str) or name == checkpoint.MINIATURE:
        return False
    return name.startswith(".") or storage.is_folder(uri) or storage.is_file(uri)
