"""How calls find the replicas that hold a model."""

from typing import Any

from ray.serve.request_router import RequestRouter

# A caller looks for the least busy replica this often. A stream does so between sentences.
LEASE_SECONDS = 20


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
