import json
import shutil
import subprocess
import threading
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import numpy as np
import pandas as pd
import psutil
import pytest
import requests
import yaml

from fedslice import synthetic_amf, train_latency

TENANTS = ("east", "north", "south")


def wait_until(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline
        time.sleep(0.1)
    return found


@pytest.fixture(scope="session")
def eventually():
    return wait_until


@pytest.fixture(scope="session")
def week():
    """Makes a synthetic week of three tenants, in plain numbers as Prometheus would hold them."""

    def make(seed, rows=3000):
        table = synthetic_amf(rows, seed).drop(columns="source")
        table["ram_limit"] = table["ram_limit"].str.removesuffix("M").astype(float)
        start = pd.Timestamp("2026-03-02", tz="UTC") + pd.Timedelta(weeks=seed)
        times = pd.date_range(start, start + pd.Timedelta(weeks=1), rows + 1)[:-1]
        return table.assign(time=times.floor("s"), tenant=np.resize(TENANTS, rows))

    return make


@pytest.fixture(scope="session")
def model(week):
    return train_latency(week(0, 6000), preset="amf", slice_column="tenant", summaries=False)


@pytest.fixture
def source(tmp_path):
    def write(name="source.yaml", **keys):
        (tmp_path / name).write_text(yaml.safe_dump(keys, sort_keys=False))
        return tmp_path / name

    return write


@dataclass
class Prometheus:
    url: str
    process: subprocess.Popen

    def get(self, path, **parameters):
        return requests.get(f"{self.url}/api/v1/{path}", parameters, timeout=60).json()["data"]


@pytest.fixture(scope="session")
def start_prometheus(tmp_path_factory):
    """Starts a real Prometheus on loopback, backfilled with selector -> (times, values)."""
    if not (shutil.which("prometheus") and shutil.which("promtool")):
        pytest.skip("prometheus and promtool are not installed")

    @contextmanager
    def start(samples=None, config=None, flags=()):
        folder = tmp_path_factory.mktemp("prometheus")
        (folder / "config.yaml").write_text(yaml.safe_dump(config or {}))
        if samples:
            lines = (
                f"{series} {float(value)!r} {float(at):.3f}\n"
                for series, (times, values) in sorted(samples.items())
                for at, value in zip(times, np.broadcast_to(values, len(times)), strict=True)
            )
            (folder / "samples").write_text("".join(lines) + "# EOF\n")
            backfill = "promtool tsdb create-blocks-from --max-block-duration=1000h openmetrics"
            subprocess.run([*backfill.split(), "-q", "samples", "data"], cwd=folder, check=True)
        command = [
            "prometheus",
            *("--config.file=config.yaml", "--web.listen-address=127.0.0.1:0", "--log.level=warn"),
            *("--storage.tsdb.path=data", "--storage.tsdb.retention.time=100y", *flags),
        ]
        with subprocess.Popen(command, cwd=folder) as process:
            try:
                port = wait_until(psutil.Process(process.pid).net_connections)[0].laddr.port
                url = f"http://127.0.0.1:{port}"
                wait_until(lambda: requests.get(f"{url}/-/ready", timeout=60).ok)
                yield Prometheus(url, process)
            finally:
                process.kill()

    return start


@pytest.fixture
def web_server():
    """Serves what `answer(request, form)` returns: (status, text or JSON), or None if it wrote."""
    with ExitStack() as stack:

        def serve(answer):
            class Handler(BaseHTTPRequestHandler):
                def do_POST(self):
                    form = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
                    if answered := answer(self, dict(parse_qsl(form))):
                        status, body = answered
                        self.send_response(status)
                        self.send_header("Content-Type", "text/plain; version=0.0.4")
                        self.end_headers()
                        self.wfile.write(
                            (body if isinstance(body, str) else json.dumps(body)).encode()
                        )

                do_GET = do_POST  # noqa: N815

                def log_message(self, *_):
                    pass

            server = stack.enter_context(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
            threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
            stack.callback(server.shutdown)
            return f"http://127.0.0.1:{server.server_port}"

        yield serve
