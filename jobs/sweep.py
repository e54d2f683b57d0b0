"""`earvox sweep` as a script, for `ray job submit -- python jobs/sweep.py …`."""

import sys

from earvox.cli import main

if __name__ == "__main__":
    main(["sweep", *sys.argv[1:]])
