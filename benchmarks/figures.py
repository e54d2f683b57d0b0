"""How a benchmark states a result: on the terminal, and to run.py if that started it."""

import json
import os
import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

VARIABLE = "EARVOX_FIGURES"  # a JSON Lines file


class Figure(NamedTuple):
    work: str
    ours: str
    baseline: str = ""
    ratio: str = ""


def state(work: str, ours: str, baseline: str = "", ratios: Sequence[float] = ()) -> None:
    ratio = f"{statistics.median(ratios):.1f}" if ratios else ""
    spread = f" ({min(ratios):.1f}–{max(ratios):.1f})" if len(ratios) > 1 else ""
    figure = Figure(work, ours, baseline, ratio + spread)
    print(" | ".join(filter(None, figure)), flush=True)
    if path := os.environ.get(VARIABLE):
        with Path(path).open("a", encoding="utf-8") as file:
            print(json.dumps(figure), file=file)
