"""Joining or starting Ray, and sharing out its machines."""

import logging
import os
from contextlib import ExitStack
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from earvox.engines import Device, local_gpu_bytes
from earvox.errors import UserError

# Ray reads these as it is imported. It runs any code that reaches its ports, hence loopback.
PRIVATE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "GLOO_SOCKET_IFNAME": "lo"}
QUIET = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
    "RAY_LOG_TO_DRIVER": "0",
}
# Decoding shares a CPU replica's cores. Threads that spin long while they wait for a partner that
# has lost its core make the model tens of times slower. OpenMP reads this as torch loads.
WORKER_ENVIRONMENT = {"GOMP_SPINCOUNT": "10000"}
# glibc would hand each batch's memory back to the system, and fault it in again for the next.
KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
MAX_THREADS = 8  # for one engine on a CPU; more cores serve better as more replicas
DECODER_CPUS = 0.25  # What a CPU engine leaves unclaimed, so that audio decoding can run beside it.


@dataclass(frozen=True)
class Placement:
    device: Device
    replicas: int
    ready: int  # replicas that the cluster can hold now; an autoscaler may add the rest
    threads: int
    gpus: int  # for each replica

    @property
    def resources(self) -> dict[str, float]:
        return {"num_cpus": self.threads - DECODER_CPUS, "num_gpus": self.gpus}


class Cluster(ExitStack):
    """The cluster that this process was submitted to, or a private one. Started on first use."""

    def __init__(self) -> None:
        super().__init__()
        self._address = os.environ.get("RAY_ADDRESS") or "local"
        self.is_private = self._address == "local"

    @cached_property
    def ray(self) -> Any:
        if self._address.startswith(("http://", "https://")):
            raise UserError(
                f"RAY_ADDRESS is a dashboard ({self._address}); use `ray job submit`,"
                " or set it to the head's host:6379"
            )
        for name, value in (QUIET | PRIVATE if self.is_private else QUIET).items():
            os.environ.setdefault(name, value)
        import ray

        if not ray.is_initialized():
            options = {"include_dashboard": False} if self.is_private else {}
            try:
                ray.init(self._address, logging_level=logging.ERROR, **options)
            except ConnectionError as error:
                message = f"no Ray cluster answers at {self._address}; fix or unset RAY_ADDRESS"
                raise UserError(message) from error
            self.callback(ray.shutdown)
        return ray

    def device(self, asked: str) -> Device:
        return "cuda" if asked == "cuda" or (asked == "auto" and self._total("GPU")) else "cpu"

    def gpu_bytes(self, gpus: int) -> int:
        """The memory that one replica with this many GPUs would have."""
        self.check_gpus(gpus)
        return gpus * int(self.ray.get(self.ray.remote(num_gpus=1)(local_gpu_bytes).remote()))

    def place(self, device: Device, replicas: int | None, tensor_parallel: int) -> Placement:
        if device == "cuda":
            self.check_gpus(tensor_parallel)
            room = max(1, sum(int(n.get("GPU", 0)) // tensor_parallel for n in self._nodes()))
            return Placement(device, replicas or room, room, 1, tensor_parallel)
        cores = [int(node.get("CPU", 0)) for node in self._nodes()]
        share = sum(cores) // replicas if replicas else MAX_THREADS
        threads = max(1, min(share, max(cores)))
        room = max(1, sum(count // threads for count in cores))
        return Placement(device, replicas or room, room, threads, 0)

    def check_gpus(self, wanted: int) -> None:
        if self.is_private and (found := self._total("GPU")) < wanted:
            raise UserError(
                f"this needs {wanted} GPU(s) and the machine has {found};"
                " change --device or --tensor-parallel"
            )

    def _nodes(self) -> list[dict[str, float]]:
        return [node["Resources"] for node in self.ray.nodes() if node["Alive"]]

    def _total(self, resource: str) -> int:
        return int(sum(node.get(resource, 0) for node in self._nodes()))
