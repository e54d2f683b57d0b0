"""`earvox run` as a script, for `ray job submit -- python jobs/run.py …`."""

import sys

from earvox.cli import main

if __name__ == "__main__":
    main(["run", *sys.argv[1:]])
