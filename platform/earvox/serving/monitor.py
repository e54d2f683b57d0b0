"""What /metrics shows."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram

from earvox.serving.refusals import Refusal

SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2, 4, 8, 16, 60)
SIZES = (1, 2, 4, 8, 16, 32, 64, 128, 256)


class Monitor:
    def __init__(self) -> None:
        self.registry = ours = CollectorRegistry()

        def histogram(name: str, meaning: str, buckets: tuple[float, ...]) -> Histogram:
            return Histogram(name, meaning, registry=ours, buckets=buckets)

        self.streams = Gauge("earvox_streams", "Open sockets and uploads", registry=ours)
        self.replicas = Gauge("earvox_replicas", "Running decoder replicas", registry=ours)
        self.lag = histogram("earvox_lag_seconds", "From a block's end to its text", SECONDS)
        self.queued = histogram("earvox_queue_seconds", "From a block's end to its batch", SECONDS)
        self.batches = histogram("earvox_batch_streams", "Streams in a batch", SIZES)
        self.moves = Counter("earvox_moves", "Times that a stream lost its lease", registry=ours)
        self._refusals = Counter("earvox_refusals", "Refusals, by code", ["code"], registry=ours)

    def count(self, refusal: Refusal) -> None:
        self._refusals.labels(refusal.code).inc()
