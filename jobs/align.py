"""`earvox align` as a script, for `ray job submit -- python jobs/align.py …`."""

import sys

from earvox.cli import main

if __name__ == "__main__":
    main(["align", *sys.argv[1:]])
