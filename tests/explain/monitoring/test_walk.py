"""The commands of docs/monitoring.md, against a real Prometheus that scrapes the console."""

import math
import os
import re
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import psutil
import pytest
import requests
import yaml

ROOT = Path(__file__).parents[3]
PAGE = (ROOT / "docs/monitoring.md").read_text(encoding="utf-8")
WALK = PAGE[: PAGE.index("## Sources")]


def free_ports(count):
    with ExitStack() as stack:
        bound = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [str(each.getsockname()[1]) for each in bound]


@pytest.mark.slow
@pytest.mark.usefixtures("start_prometheus")
def test_the_page_leads_to_an_alert_and_a_patch_and_outlives_its_source(tmp_path, eventually):
    ports = dict(zip(("9100", "9090", "8050"), free_ports(3), strict=True))
    script = "".join(re.findall(r"^```sh\n(.*?)^```", WALK, re.S | re.M))
    script = re.sub("|".join(ports), lambda found: ports[found[0]], script)
    script = script.replace("sed '", f"sed 's/localhost:9090/127.0.0.1:{ports['9090']}/; ")
    environment = os.environ | {
        "CHECKOUT": str(ROOT),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }
    command = ["bash", "-eo", "pipefail", "-c", f"{script}\ntouch finished\nwait"]
    shell = subprocess.Popen(command, cwd=tmp_path, env=environment, start_new_session=True)

    def edge(metric):
        text = requests.get(f"http://127.0.0.1:{ports['8050']}/metrics", timeout=30).text
        return float(re.search(rf'^fedslice_{metric}(?:{{slice="edge"}})? (.*)', text, re.M)[1])

    def firing():
        url = f"http://127.0.0.1:{ports['9090']}/api/v1/alerts"
        alerts = requests.get(url, timeout=30).json()["data"]["alerts"]
        labels = [each["labels"] for each in alerts if each["state"] == "firing"]
        return [(each["alertname"], each.get("slice")) for each in labels]

    try:
        eventually(lambda: (tmp_path / "finished").exists() or shell.poll() is not None, 600)
        assert shell.poll() is None
        assert eventually(firing) == [("SliceSlaAtRisk", "edge")]
        shown = yaml.safe_load(re.search(r"^```yaml\n(.*?)^```", WALK, re.S | re.M)[1])
        assert yaml.safe_load((tmp_path / "patch.yaml").read_text()) == shown

        children = psutil.Process(shell.pid).children()
        (prometheus,) = (each for each in children if each.name() == "prometheus")
        prometheus.suspend()
        eventually(lambda: edge("data_age_seconds") > 10)
        assert math.isnan(edge("risk"))
        prometheus.resume()
        eventually(lambda: edge("risk") > 0.5)
        prometheus.kill()
        eventually(lambda: edge("source_up") == 0 and edge("data_age_seconds") > 10)
        assert math.isnan(edge("risk"))
        health = f"http://127.0.0.1:{ports['8050']}/results/model/health"
        assert "cannot be reached" in requests.get(health, timeout=60).text
    finally:
        os.killpg(shell.pid, signal.SIGKILL)
        shell.wait()
