"""Options are checked before anything slow is imported."""

import subprocess
import sys

import pytest

from earvox.cli import options
from earvox.policies import POLICIES

PROGRAM = """
import atexit, sys
from earvox.cli import main
atexit.register(lambda: print(*{"av", "pyarrow", "ray", "torch"} & sys.modules.keys(), end=""))
main(sys.argv[1:])
"""


@pytest.mark.parametrize(
    "mistake",
    [
        "synthesize talks --to de --out o --limit 0",
        "align talks --to de --out o --limit 0",
        "train chains --out o --rank 0",
        "train-policy chains --out o --rank 0",
        "sweep talks --to de --out o --policy none",
        "translate talk.wav --to de --policy none",
        "serve --port 0",
    ],
)
def test_a_wrong_option_loads_no_large_library(mistake):
    done = subprocess.run([sys.executable, "-c", PROGRAM, *mistake.split()], capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"")


def test_the_help_names_every_policy():
    assert options.POLICIES.split(", ") == list(POLICIES)
