"""`earvox train-policy` as a script, for `ray job submit -- python jobs/train_policy.py …`."""

import sys

from earvox.cli import main

if __name__ == "__main__":
    main(["train-policy", *sys.argv[1:]])
