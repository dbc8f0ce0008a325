"""Hosts a Ray cluster for `test_two_nodes.py`. A line of input kills the node `edge`.

It is a program of its own because `Cluster` clears its process's authentication token, after which
a Ray that other tests had started would abort that process.
"""

import json
import os
import sys

from ray.cluster_utils import Cluster  # noqa: TID251

from fedslice.common.cluster import loopback_environment

with loopback_environment():
    node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "include_dashboard": False}
    cluster = Cluster(True, head_node_args=node | {"resources": {"core": 1}})
    try:
        edge = cluster.add_node(resources={"edge": 1}, **node)
        print(json.dumps([cluster.address, dict(os.environ)]), flush=True)
        for _ in sys.stdin:
            cluster.remove_node(edge, allow_graceful=False)
    finally:
        cluster.shutdown()
