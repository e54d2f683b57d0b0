"""earvox's service and simulstream's server, started for a benchmark."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import yaml

from earvox.serving.app import KEEP_MEMORY

BIN = Path(sys.executable).parent
PROCESSOR = {"type": "earvox.integrations.simulstream_processor.EarvoxProcessor"}


def _free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _running(command: Sequence[object], **options: object) -> Iterator[subprocess.Popen]:
    with subprocess.Popen(list(map(str, command)), text=True, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


@contextmanager
def earvox(*options: object) -> Iterator[tuple[str, psutil.Process]]:
    """Its URL and its process."""
    command = [BIN / "earvox", "serve", "--port", _free_port(), *options]
    with _running(command, stdout=subprocess.PIPE) as process:
        yield process.stdout.readline().split()[-1], psutil.Process(process.pid)


@contextmanager
def simulstream(processor: Mapping[str, object], count: int, threads: int) -> Iterator[list[str]]:
    """The sockets' URLs of this many servers, each with earvox's processor."""
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        Path(folder, "processor.yaml").write_text(yaml.safe_dump(PROCESSOR | dict(processor)))
        for port in (ports := [_free_port() for _ in range(count)]):
            config = {"hostname": "127.0.0.1", "port": port, "pool_size": 1024}
            config |= {"acquire_timeout": 5, "metrics": {"enabled": False, "filename": ""}}
            Path(folder, f"{port}.yaml").write_text(yaml.safe_dump(config))
            command = [BIN / "simulstream_server", "--server-config", f"{port}.yaml"]
            command += ["--speech-processor-config", "processor.yaml"]
            environment = os.environ | KEEP_MEMORY | {"OMP_NUM_THREADS": str(threads)}
            stack.enter_context(
                _running(command, cwd=folder, env=environment, stderr=subprocess.DEVNULL)
            )
        deadline = time.monotonic() + 300
        while not all(map(_listens, ports)) and time.monotonic() < deadline:
            time.sleep(0.5)
        yield [f"ws://127.0.0.1:{port}" for port in ports]


def _listens(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
