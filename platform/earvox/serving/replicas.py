"""What the deployments that hold a model share: how they start, and how calls find them."""

import gc
from collections.abc import Callable
from typing import Any, TypeVar

from ray.serve.request_router import RequestRouter

# A caller looks for the least busy replica this often. A stream does so between sentences.
LEASE_SECONDS = 20
Model = TypeVar("Model")


def start(load: Callable[[], Model], threads: int) -> Model:
    import torch

    torch.set_num_threads(threads)
    model = load()
    gc.freeze()  # Otherwise each full collection walks all of the libraries' objects.
    return model


class ToHolder(RequestRouter):
    """Sends a call to the replica that its session id names; any other to the least busy."""

    async def choose_replicas(
        self, candidate_replicas: list[Any], pending_request: Any = None
    ) -> list[list[Any]]:
        if pending_request is None:
            return [candidate_replicas]
        pending_request.routing_context.should_backoff = True
        wanted = pending_request.metadata.session_id
        holder = [r for r in candidate_replicas if r.replica_id.unique_id == wanted]
        return [holder or candidate_replicas]
