"""A head with no CPUs and its workers, all on loopback."""

import os
import secrets
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

import httpx
import psutil

from support import ROOT, free_port, until

RAY = str(Path(sys.executable).with_name("ray"))
WORKER, SITE = (Path(__file__).with_name(name) for name in ("worker_node.py", "site"))
# By default the head takes about 20 s to give a node up.
QUICK = {"RAY_health_check_period_ms": "500", "RAY_health_check_initial_delay_ms": "1000"}


def with_own_disk(folder, megabytes=1):
    """The start of a command for which `folder` is an empty disk that nothing else sees."""
    script = f'mount -t tmpfs -o size={megabytes}m none "$0" && exec "$@"'
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", script, str(folder)]


@cache
def can_mount():
    with tempfile.TemporaryDirectory() as folder, suppress(FileNotFoundError):
        return not subprocess.run([*with_own_disk(folder), "true"], capture_output=True).returncode
    return False


def kill(process):
    family = [process]
    with suppress(psutil.NoSuchProcess):
        family += process.children(recursive=True)
    for member in family:
        with suppress(psutil.NoSuchProcess):
            member.kill()


class Nodes:
    def __init__(self, scratch, environment):
        self.scratch, self.workers = Path(scratch), []
        self.private = self.scratch / "private"  # Only the head sees what is in it.
        self.private.mkdir()
        port, dashboard = free_port(), free_port()
        self.address, self.dashboard = f"127.0.0.1:{port}", f"http://127.0.0.1:{dashboard}"
        self._token = secrets.token_hex(32)
        authentication = {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": self._token}
        self._environment = os.environ | environment | QUICK | authentication
        path = [str(SITE), *filter(None, [os.environ.get("PYTHONPATH")])]
        self._environment["PYTHONPATH"] = os.pathsep.join(path)
        self.joining = authentication | {"RAY_ADDRESS": self.address}  # a driver's variables
        options = {"port": port, "dashboard-port": dashboard, "temp-dir": scratch, "num-cpus": 0}
        options |= {"node-ip-address": "127.0.0.1", "object-store-memory": 10**9}
        options |= {"ray-client-server-port": free_port(), "min-worker-port": 0}
        options |= {"dashboard-agent-listen-port": free_port(), "max-worker-port": 0}
        spelled = (f"--{name}={value}" for name, value in options.items())
        self.head = self._start(RAY, "start", "--head", "--block", *spelled)

    def _start(self, *command):
        home = tempfile.mkdtemp(dir=self.scratch)
        with Path(home, "log").open("w") as log:
            return psutil.Popen(command, stdout=log, stderr=log, cwd=home, env=self._environment)

    def get(self, path):
        headers = {"Authorization": f"Bearer {self._token}"}
        return httpx.get(f"{self.dashboard}/api/{path}", headers=headers, timeout=60).json()

    def run(self, *command):
        """One of Ray's own commands."""
        command, environment = list(map(str, command)), self._environment
        done = subprocess.run(command, capture_output=True, text=True, timeout=500, env=environment)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def alive(self):
        logs = self.scratch.glob("*/log")
        for node in (self.head, *self.workers):
            assert node.poll() is None, "".join(log.read_text()[-2000:] for log in logs)
        with suppress(httpx.TransportError, KeyError, TypeError, ValueError):
            listed = self.get("v0/nodes")["data"]["result"]["result"]
            return sum(node["state"] == "ALIVE" for node in listed)

    def restore(self):
        """Until it has two workers of one CPU each."""
        until(lambda: self.alive() == 1 + len(self.workers))
        prefix = with_own_disk(self.private) if can_mount() else []
        while len(self.workers) < 2:
            self.workers.append(
                self._start(*prefix, sys.executable, WORKER, self.address, self.scratch)
            )
            until(lambda: self.alive() == 1 + len(self.workers))  # Else they take one socket.

    def actors(self, title):
        """Pairs of a node and a process."""
        found = []
        for node in self.workers:
            for process in node.children(recursive=True):
                with suppress(psutil.Error):
                    found += [(node, process)] * (title in " ".join(process.cmdline()))
        return found

    def lose(self, node):
        self.workers.remove(node)
        kill(node)

    def submit(self, job, *arguments):
        """As in the docs: the cluster has earvox, and `jobs/` is uploaded."""
        command = [
            RAY,
            "job",
            "submit",
            "--address",
            self.dashboard,
            "--working-dir",
            ROOT / "jobs",
        ]
        return self.run(*command, "--", sys.executable, f"{job}.py", *arguments)


@contextmanager
def started(environment):
    with tempfile.TemporaryDirectory() as scratch:  # A socket's path has to be short.
        nodes = Nodes(scratch, environment)
        try:
            nodes.restore()
            yield nodes
        finally:
            for node in [*nodes.workers, nodes.head]:
                kill(node)
