"""A worker node, started as ray.cluster_utils does. `ray start` has none that keeps to loopback."""

import signal
import sys

from ray._private.node import Node
from ray._private.parameter import RayParams

address, temp_dir = sys.argv[1:]
parameters = RayParams(
    gcs_address=address,
    temp_dir=temp_dir,
    node_ip_address="127.0.0.1",
    num_cpus=1,
    object_store_memory=10**9,
    min_worker_port=0,
    max_worker_port=0,
    dashboard_agent_listen_port=0,
    include_log_monitor=False,
)
node = Node(parameters, head=False)
signal.pause()
