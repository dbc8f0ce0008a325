"""A stand-in for a Kubernetes cluster in which two namespaces run an AMF. See docs/monitoring.md.

    python simulated_cluster.py 9100

It writes three synthetic hours to history.txt, for promtool to backfill, and then serves the same
metrics on that port. A number in the file load.txt sets the load of the namespace `edge`.
"""

import sys
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import numpy as np

from fedslice.federation.latency.synthetic import ram_needed_mib, true_latency_s

STEP_S, HISTORY_S = 2, 3 * 3600
USUAL = {"cpus": 1, "memory_mib": 1024, "load": 100}
SPEED_UP = 50  # over the synthetic AMF, which takes seconds

random = np.random.default_rng(0)


class Pod:
    def __init__(self, namespace: str, now: float) -> None:
        self.labels = f'job="cluster",instance="simulated",namespace="{namespace}",container="amf"'
        self.now, self.requests, self.latency_s, self.cpu_s = now, 0.0, 0.0, 0.0

    def run_until(self, now: float, cpus: float, memory_mib: float, load: float) -> list[str]:
        """Serve `load` requests a second under these limits, and return the metrics then."""
        seconds, self.now = now - self.now, now
        latency_s = true_latency_s(cpus, memory_mib, load) / SPEED_UP * random.lognormal(0, 0.08)
        self.requests += load * seconds
        self.latency_s += load * seconds * latency_s
        self.cpu_s += seconds * min(cpus, 2) * load / (load + 100)
        used_mib = min(ram_needed_mib(load) + random.uniform(0, 20), memory_mib)
        metrics = [
            ("http_request_duration_seconds_count", "", self.requests),
            ("http_request_duration_seconds_sum", "", self.latency_s),
            ("kube_pod_container_resource_limits", ',resource="cpu"', cpus),
            ("kube_pod_container_resource_limits", ',resource="memory"', memory_mib * 2**20),
            ("container_cpu_usage_seconds_total", "", self.cpu_s),
            ("container_memory_working_set_bytes", "", used_mib * 2**20),
        ]
        return [f"{name}{{{self.labels}{more}}} {value}" for name, more, value in metrics]


def history_of(pod: Pod, until: int) -> list[str]:
    """The limits change every two minutes, and the load every half minute."""
    lines, setting = [], dict(USUAL)
    for step, now in enumerate(range(until - HISTORY_S + STEP_S, until + 1, STEP_S)):
        if step % 60 == 0:
            setting["cpus"] = random.choice([0.5, 1, 2, 4])
            setting["memory_mib"] = random.choice([256, 512, 1024])
        if step % 15 == 0:
            setting["load"] = random.uniform(20, 320)
        lines += [f"{line} {now}" for line in pod.run_until(now, **setting)]
    return lines


class Metrics(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        typed = Path("load.txt").read_text().strip() if Path("load.txt").exists() else ""
        lines = core.run_until(time.time(), **USUAL)
        lines += edge.run_until(time.time(), **USUAL | {"load": float(typed or USUAL["load"])})
        self.send_response(200)
        self.send_header("Content-Type", "text/plain; version=0.0.4")
        self.end_headers()
        self.wfile.write("\n".join([*lines, ""]).encode())

    def log_message(self, *_: object) -> None:
        pass


start = int(time.time())
core, edge = Pod("core", start - HISTORY_S), Pod("edge", start - HISTORY_S)
history = [*history_of(core, start), *history_of(edge, start), "# EOF", ""]
Path("history.txt").write_text("\n".join(history))
HTTPServer(("127.0.0.1", int(sys.argv[1])), Metrics).serve_forever()
