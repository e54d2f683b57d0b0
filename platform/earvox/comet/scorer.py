"""A loaded COMET model: a process in COMET's environment, which ends when its input closes."""

import json
import re
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from earvox.comet import environment
from earvox.comet.checkpoint import CometCheckpoint
from earvox.errors import UserError
from earvox.metrics.comet_scores import Triple

WORKER = Path(__file__).with_name("worker.py")
_EXCEPTION = re.compile(r"^[\w.]*(?:Error|Exception)\b.*", re.MULTILINE)


class Scorer:
    def __init__(self, checkpoint: CometCheckpoint, device: str, threads: int) -> None:
        self._name, weights = checkpoint.name, checkpoint.fetch()
        self._log = tempfile.TemporaryFile("w+", errors="replace")  # noqa: SIM115
        self._process = subprocess.Popen(
            [environment.python(), "-I", WORKER, weights, device],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            env=environment.variables() | {"OMP_NUM_THREADS": str(threads)},
        )

    def score(self, triples: Sequence[Triple]) -> list[float]:
        assert self._process.stdin and self._process.stdout
        with suppress(BrokenPipeError):
            self._process.stdin.write(f"{json.dumps(triples)}\n".encode())
            self._process.stdin.flush()
        if not (reply := self._process.stdout.readline()):
            raise UserError(f"unbabel-comet failed on {self._name} ({self._cause()})")
        return list(json.loads(reply))

    def _cause(self) -> str:
        if (status := self._process.wait()) < 0:
            return f"ended by signal {-status}, perhaps for lack of memory"
        self._log.seek(0)
        return [f"exit status {status}", *_EXCEPTION.findall(self._log.read())][-1][:300]
