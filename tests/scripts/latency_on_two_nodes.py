"""Run by a test, in a network namespace: trains on two Ray nodes and writes down what it saw."""

import json
import subprocess
import sys
import time
from pathlib import Path

import ray
import yaml
from ray.cluster_utils import Cluster

from fedslice.common.cluster import loopback_environment, start_ray
from fedslice.federation.latency.joining import open_federation
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.synthetic import write_synthetic_amf
from fedslice.federation.latency.tasks import Reply
from fedslice.scripts.latency_training import train_latency


def federation_file(edge_resource):
    resources = {"core": "site-a", "video": "site-a", "edge": edge_resource}
    slices = [
        {"name": name, "path": f"{name}.csv", "resource": at} for name, at in resources.items()
    ]
    for seed, entry in enumerate(slices):
        write_synthetic_amf(Path(entry["path"]), 600, seed)
    path = Path(f"{edge_resource}.yaml")
    path.write_text(yaml.safe_dump({"slices": slices}))
    return path


def command(file, address):
    fedslice = Path(sys.executable).with_name("fedslice")
    options = "--preset", "amf", "--rounds", "200", "--out", file.stem, "--json"
    arguments = fedslice, "latency", "train", "--federation", file, "--address", address, *options
    return subprocess.run(arguments, capture_output=True, text=True)


def observe(cluster, second_node):
    whole = command(federation_file("site-b"), cluster.address)
    assert whole.returncode == 0, whole.stderr
    seen = {
        "whole": json.loads(whole.stdout),
        "unknown_resource": command(federation_file("mars"), cluster.address).stderr,
    }

    start_ray(cluster.address)
    data = Data(federation_file=federation_file("site-b"), preset="amf")
    with open_federation(data) as (federation, _):
        where = federation.run(lambda own: Reply(open=ray.get_runtime_context().get_node_id()))
    times = []

    def lose_the_node(stage, done, total):
        if (stage, done) == ("latency model", 20):
            times.append(time.monotonic())
            cluster.remove_node(second_node, allow_graceful=False)

    run = train_latency(
        data,
        Path("after-loss"),
        Settings(rounds=100),
        progress=lose_the_node,
        notify=lambda sentence: times.append(time.monotonic()),
    )
    return seen | {
        "nodes": where.open,
        "seconds_to_report": times[1] - times[0],
        "seconds_to_go_on": times[-1] - times[0],
        "left_out": [entry.name for entry in run.model.trust if entry.left_out],
    }


if __name__ == "__main__":
    with loopback_environment():
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1", "include_dashboard": False}
        cluster = Cluster(True, head_node_args=node | {"resources": {"site-a": 1}})
        try:
            seen = observe(cluster, cluster.add_node(resources={"site-b": 1}, **node))
        finally:
            ray.shutdown()
            cluster.shutdown()
    Path("seen.json").write_text(json.dumps(seen))
