"""`earvox synthesize` as a script, for `ray job submit -- python jobs/synthesize.py …`."""

import sys

from earvox.cli import main

if __name__ == "__main__":
    main(["synthesize", *sys.argv[1:]])
