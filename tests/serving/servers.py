"""A real service in a process of its own."""

import subprocess
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil
from prometheus_client.parser import text_string_to_metric_families

from support import survivors, until


@dataclass
class Server:
    process: subprocess.Popen
    port: int
    log: Path

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def socket_url(self, route="simulstream", query="to_language=de"):
        return f"ws://127.0.0.1:{self.port}/v1/{route}?{query}"

    def is_ready(self):
        assert self.process.poll() is None, self.log.read_text()
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz").is_success

    def metric(self, name, **labels):
        families = text_string_to_metric_families(httpx.get(f"{self.url}/metrics").text)
        samples = (sample for family in families for sample in family.samples)
        return sum(s.value for s in samples if (s.name, s.labels) == (f"earvox_{name}", labels))

    def descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)

    def replicas(self, deployment="Decoder"):
        found = []
        for process in self.descendants():
            with suppress(psutil.Error):
                title = " ".join(process.cmdline())
                found += [process] * ("ServeReplica" in title and f":{deployment}" in title)
        return found


@contextmanager
def started(command, port, log, **options):
    with log.open("w") as out:
        process = subprocess.Popen(list(map(str, command)), stdout=out, stderr=out, **options)
    server, family = Server(process, port, log), []
    try:
        until(server.is_ready, 300)
        family = server.descendants()
        yield server
    finally:
        process.terminate()
        with suppress(subprocess.TimeoutExpired):
            process.wait(60)
        process.kill()
        for left in survivors(family, 5):
            left.kill()
