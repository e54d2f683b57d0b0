"""`earvox report` as a script, for `ray job submit -- python jobs/report.py …`."""

import sys

from earvox.cli import main

if __name__ == "__main__":
    main(["report", *sys.argv[1:]])
