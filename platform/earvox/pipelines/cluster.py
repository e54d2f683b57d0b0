"""Joining or starting Ray, and sharing out its machines."""

import logging
import os
import sys
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from earvox import storage, uris
from earvox.engines import Device, local_gpu_bytes
from earvox.errors import UserError

log = logging.getLogger(__name__)
LOOPBACK = "lo0" if sys.platform == "darwin" else "lo"
# Ray reads these as it is imported. It runs any code that reaches its ports, hence loopback.
PRIVATE = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "GLOO_SOCKET_IFNAME": LOOPBACK}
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
# What a replica leaves unclaimed, for audio decoding or a wait policy beside it. Were it more,
# replicas could take each other's, and starve those.
SPARE_CPUS = 0.01


@dataclass(frozen=True)
class Placement:
    device: Device
    replicas: int
    ready: int  # replicas that the cluster can hold now; an autoscaler may add the rest
    threads: int
    gpus: int  # for each replica

    @property
    def resources(self) -> dict[str, float]:
        return {"num_cpus": self.threads - SPARE_CPUS, "num_gpus": self.gpus}


class Cluster(ExitStack):
    """The cluster that this process was submitted to, or a private one. Started on first use."""

    def __init__(self, *, joined: bool = False) -> None:
        """`joined` says that this process is one of a cluster's own."""
        super().__init__()
        self._address = os.environ.get("RAY_ADDRESS") or "local"
        self.is_private = self._address == "local" and not joined

    @cached_property
    def _module(self) -> Any:
        for name, value in (QUIET | PRIVATE if self.is_private else QUIET).items():
            os.environ.setdefault(name, value)
        import ray

        return ray

    @cached_property
    def ray(self) -> Any:
        if self._address.startswith(("http://", "https://")):
            raise UserError(
                f"RAY_ADDRESS is a dashboard ({self._address}); use `ray job submit`,"
                " or set it to the head's host:6379"
            )
        if not (ray := self._module).is_initialized():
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
        gpus, threads = tensor_parallel * (device == "cuda"), 1
        self.check_gpus(gpus)
        counts = [int(node["Resources"].get("GPU" if gpus else "CPU", 0)) for node in self._nodes()]
        if not gpus:
            threads = max(1, min(sum(counts) // replicas if replicas else MAX_THREADS, max(counts)))
        if not (room := sum(count // (gpus or threads) for count in counts)):
            log.info("No node has %s; waiting for one.", f"{gpus} GPU(s)" if gpus else "a CPU")
        return Placement(device, replicas or room or 1, room or 1, threads, gpus)

    def has_other_nodes(self) -> bool:
        return not self.is_private and len(self.ray.nodes()) > 1

    def check_shared(self, names: Iterable[str]) -> None:
        """Refuse any local path among these that a node with CPUs cannot see."""
        paths = [name for name in names if uris.is_local(name) and storage.is_readable(name)]
        if not (paths and self.has_other_nodes()):
            return
        from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy as On

        look = self.ray.remote(num_cpus=0)(lambda: [p for p in paths if not os.access(p, os.R_OK)])
        answers = [
            look.options(scheduling_strategy=On(node["NodeID"], soft=False)).remote()
            for node in self._nodes()
            if node["Resources"].get("CPU")
        ]
        for answer in answers:
            with suppress(self.ray.exceptions.RayError):  # The node has just gone.
                if unseen := self.ray.get(answer):
                    raise unshared(unseen[0])

    def check_gpus(self, wanted: int) -> None:
        if self.is_private and (found := self._total("GPU")) < wanted:
            raise UserError(
                f"this needs {wanted} GPU(s) and the machine has {found};"
                " change --device or --tensor-parallel"
            )

    def _nodes(self) -> list[dict[str, Any]]:
        if self.is_private and not self._module.is_initialized():  # It may never be needed.
            from ray._private.resource_and_label_spec import ResourceAndLabelSpec

            return [
                {"Resources": ResourceAndLabelSpec().resolve(True, "127.0.0.1").to_resource_dict()}
            ]
        return [node for node in self.ray.nodes() if node["Alive"]]

    def _total(self, resource: str) -> int:
        return int(sum(node["Resources"].get(resource, 0) for node in self._nodes()))


def require_shared(folder: str) -> None:
    """On a worker, whose node may have joined after the driver's check, before it writes there."""
    if uris.is_local(folder) and not storage.is_folder(folder):
        raise unshared(folder)


def unshared(path: str) -> UserError:
    return UserError(
        f"{path} is on this machine, but the cluster's workers cannot see it;"
        " use S3, or a disk that every node has at that path"
    )
