"""The application, for `serve run` and for `earvox serve`."""

import logging
import signal
import threading
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from earvox.engines import engine_for
from earvox.engines.loading import load_engine, load_waiter
from earvox.errors import UserError
from earvox.models import defaults
from earvox.models.adapter import distinct
from earvox.models.wait_policy import find_wait_policy
from earvox.pipelines import choices
from earvox.pipelines.cluster import KEEP_MEMORY, SPARE_CPUS, WORKER_ENVIRONMENT, Cluster
from earvox.prompts import Pair
from earvox.serving.catalogue import Catalogue, named_adapters
from earvox.serving.settings import ServeSettings

log = logging.getLogger(__name__)
NAME = "earvox"
HEAD = "node:__internal_head__"
GPU_STREAMS = 128
POLICY_GPUS = 0.1
OVERLOAD = 4  # Streams are refused at this many times what all replicas are meant to hold.
ENVIRONMENT = {"env_vars": WORKER_ENVIRONMENT | KEEP_MEMORY}
QUIET = {"enable_access_log": False, "log_level": "WARNING"}


def build(args: Mapping[str, Any]) -> Any:
    """The `import_path` of a Serve config, whose `args` are the options of `earvox serve`."""
    given = {"source" if name == "from" else name: value for name, value in args.items()}
    cluster = Cluster(joined=True)
    return _application(ServeSettings.parse_keys("args.", given), cluster, lambda: HEAD)


def _application(settings: ServeSettings, cluster: Cluster, node: Callable[[], str]) -> Any:
    key, adapters = settings.api_key(), named_adapters(settings.adapter)
    if settings.min_replicas > (settings.max_replicas or settings.min_replicas):
        raise UserError("--min-replicas is above --max-replicas; lower it")
    found, waiting = (
        distinct(adapters.values()),
        find_wait_policy(settings.wait_policy, settings.model),
    )
    checkpoint = choices.choose_model(settings, None, cluster, found, waiting)
    needs = defaults.check_trained(checkpoint, [*found, waiting])
    settings = settings.model_copy(
        update={"engine": engine_for(settings.engine, [settings.policy])}
    )
    catalogue = Catalogue(settings, checkpoint, adapters, waiting)
    engine = choices.choose_engine(settings, None, cluster, checkpoint)
    catalogue.run_on(engine)
    cluster.check_shared(needs)
    device = cluster.device(settings.device)
    asked = settings.max_replicas or (settings.min_replicas if settings.min_replicas > 1 else None)
    placement = cluster.place(device, asked, settings.tensor_parallel)
    if cluster.is_private and settings.min_replicas > placement.ready:
        raise UserError(f"--min-replicas: this machine has room for {placement.ready}")
    usual = GPU_STREAMS if placement.gpus else checkpoint.abilities.batch_size
    streams = settings.streams_per_replica or usual
    most = settings.max_streams or OVERLOAD * streams * placement.replicas
    settled = settings.model_copy(update={"max_streams": most, "streams_per_replica": streams})
    log.info("Loading %s on %s (%s).", checkpoint.name, engine, device)

    from ray import serve

    from earvox.serving.decoder import Decoder
    from earvox.serving.gateway import Gateway
    from earvox.serving.replicas import ToHolder
    from earvox.serving.waiting import WaitPolicy

    def scaled(kind: type, resources: dict[str, float], least: int, target: float) -> Any:
        return serve.deployment(
            kind,
            ray_actor_options=resources | {"runtime_env": ENVIRONMENT},
            autoscaling_config={
                "min_replicas": least,
                "max_replicas": placement.replicas,
                "target_ongoing_requests": target,
                "look_back_period_s": 11,  # just over the 10 s between Serve's reports
                "upscale_delay_s": 2,
                "downscale_delay_s": settings.scale_down_seconds,
            },
            max_ongoing_requests=2 * most + 32,  # The gateway refuses; a replica never does.
            request_router_config={"request_router_class": ToHolder},
            health_check_period_s=2,
            max_constructor_retry_count=2,
            logging_config=QUIET,
        )

    resources, policy = placement.resources, None
    if waiting:
        # It takes what a decoder leaves. But Ray gives a replica of several GPUs whole ones only.
        if placement.gpus == 1:
            resources |= {"num_gpus": 1 - POLICY_GPUS}
        elif placement.gpus:
            cluster.check_gpus(placement.gpus * settings.min_replicas + 1)
        load = partial(load_waiter, waiting, checkpoint, device)
        own = {"num_cpus": SPARE_CPUS, "num_gpus": POLICY_GPUS * bool(placement.gpus)}
        # A decoder has one call at a time, so this never asks for more replicas than they have.
        policy = scaled(WaitPolicy, own, 1, 1).bind(load, waiting.card.targets[0])
    decoders = scaled(Decoder, resources, settings.min_replicas, streams).bind(
        partial(load_engine, checkpoint, engine, device, settings.tensor_parallel, found),
        placement.threads,
        Pair(min(checkpoint.abilities.sources), min(checkpoint.abilities.targets)),
        policy,
    )
    return serve.deployment(
        Gateway,
        ray_actor_options={"num_cpus": 0, "resources": {node(): 0.001}, "runtime_env": ENVIRONMENT},
        max_replicas_per_node=1,  # for its port
        graceful_shutdown_wait_loop_s=0.1,
        graceful_shutdown_timeout_s=settings.drain_seconds + 15,
        max_constructor_retry_count=2,
        logging_config=QUIET,
    ).bind(settled, catalogue, key, decoders)


def run(settings: ServeSettings, announce: Callable[[str], None]) -> None:
    """Serve until a signal says to stop, and then drain."""
    settings.api_key()
    settings.listen().close()
    with Cluster() as cluster:
        application = _application(
            settings, cluster, lambda: f"node:{cluster.ray.util.get_node_ip_address()}"
        )
        from ray import serve

        logging.getLogger("ray.serve").setLevel(logging.ERROR)
        serve.start(proxy_location="Disabled", logging_config=QUIET)
        name = f"{NAME}-{settings.port}"
        cluster.callback(serve.delete, name, _blocking=not cluster.is_private)
        try:
            gateway = serve.run(application, name=name, route_prefix=None)
        except RuntimeError as error:
            cause = str(error).strip().splitlines()[-1].rpartition("UserError: ")[2]
            raise UserError(f"the service did not start: {cause}") from error
        gateway.ready.remote().result()
        _wait_for_signal(partial(announce, settings.url))
        log.info("Draining; a second Ctrl-C stops at once.")
        gateway.drain.remote().result()


def _wait_for_signal(then: Callable[[], None]) -> None:
    stop = threading.Event()
    before = {n: signal.signal(n, lambda *_: stop.set()) for n in (signal.SIGINT, signal.SIGTERM)}
    then()
    stop.wait()
    for number, handler in before.items():
        signal.signal(number, handler)
