"""The commands on a cluster of two nodes, in a network namespace that has only loopback."""

import json
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pandas as pd
import pytest
import yaml

from fedslice.federation.latency.synthetic import write_synthetic_amf
from fedslice.policies.checkpoints import list_checkpoints
from fedslice.scripts.bench.outside import CUT_OFF

pytestmark = pytest.mark.slow

TRAIN = ("access", "train", "paper", "--set", "devices=9", "--method", "fdrl-priced")
ON_EDGE = ("--runners", 1, "--runner-resource", "edge")


@pytest.fixture
def cluster(fedslice):
    if sys.platform != "linux" or subprocess.run([*CUT_OFF, "true"]).returncode:
        pytest.skip("a cluster needs a network namespace, to keep it off the real network")
    program = [*CUT_OFF, sys.executable, Path(__file__).with_name("two_nodes.py")]
    with subprocess.Popen(program, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as host:
        address, environment = json.loads(host.stdout.readline())

        def seconds_to_report_the_edge_lost(process, words):
            host.stdin.write(b"\n")
            host.stdin.flush()
            lost_at = time.monotonic()
            assert any(words in line for line in process.stderr)
            return time.monotonic() - lost_at

        inside = ("nsenter", "--target", host.pid, "--user", "--net", "--preserve-credentials")
        joined = replace(fedslice, before=inside, after=("--address", address), env=environment)
        yield SimpleNamespace(
            fedslice=joined, seconds_to_report_the_edge_lost=seconds_to_report_the_edge_lost
        )


def test_access_training_sweeps_and_comparisons(cluster, tmp_path):
    joined, spec = cluster.fedslice, tmp_path / "sweep.yaml"
    trained = joined.json(*TRAIN, *ON_EDGE, "--rounds", 2, "--out", tmp_path / "run")
    assert trained["device_steps"] == 1800

    spec.write_text("set: {devices: 6}\nrounds: 2\nsearch: {gamma: {grid: [0.5, 0.9]}}")
    trials = joined.json("access", "tune", spec, "--out", tmp_path / "sweep")["trials"]
    logs = [pd.read_json(Path(each["trial"], "result.json"), lines=True) for each in trials]
    assert [len(log) for log in logs] == [2, 2]

    compare = ("access", "compare", "paper", "--methods", "a3,gac", "--devices", 6)
    assert len(joined.json(*compare, "--out", tmp_path / "comparison")["efficiency"]) == 2
    assert "'CPU'" in joined.error(*TRAIN, "--runners", 3, "--out", tmp_path / "too-many")


@pytest.mark.parametrize("way", ["RAY_ADDRESS", "auto"])
def test_a_command_finds_the_cluster_without_its_address(cluster, way, tmp_path):
    joined = replace(cluster.fedslice, after=("--address", "auto"))
    if way == "RAY_ADDRESS":
        address = cluster.fedslice.after[-1]
        joined = replace(joined, after=(), env=joined.env | {"RAY_ADDRESS": address})
    said = joined.run(*TRAIN, *ON_EDGE, "--rounds", 1, "--out", tmp_path).stderr
    assert list_checkpoints(tmp_path)  # a private Ray has no node `edge`
    assert ("which RAY_ADDRESS names" in said) == (way == "RAY_ADDRESS")


def test_a_script_joins_the_cluster_after_an_embedded_ray(cluster):
    program = """
import sys, ray
from fedslice.common.cluster import start_ray
start_ray()
ray.shutdown()
start_ray(sys.argv[-1])
assert "edge" in ray.cluster_resources()
"""
    replace(cluster.fedslice, path=sys.executable).run("-c", program)


def test_losing_the_runners_node_leaves_a_run_that_resumes(cluster, fedslice, tmp_path):
    endless = ("--rounds", 10**6, "--save-every", 0, "--out", tmp_path)
    with cluster.fedslice.start(*TRAIN, *ON_EDGE, *endless) as process:
        process.wait_for_change(lambda: list_checkpoints(tmp_path))
        assert cluster.seconds_to_report_the_edge_lost(process, "0 of 1 runners answered") < 30
        assert "go on with --resume" in process.communicate(timeout=90)[1]
    rounds = int(pd.read_csv(tmp_path / "curve.csv")["round"].max()) + 1
    resumed = fedslice.json(*TRAIN, "--rounds", rounds, "--out", tmp_path, "--resume")
    assert resumed["rounds"] == rounds


def test_pinned_slices_train_and_go_on_without_a_lost_node(cluster, tmp_path):
    def train(out, **resources):
        slices = [{"name": n, "path": f"{n}.csv", "resource": at} for n, at in resources.items()]
        for seed, entry in enumerate(slices):
            write_synthetic_amf(tmp_path / entry["path"], 600, seed)
        (tmp_path / "slices.yaml").write_text(yaml.safe_dump({"slices": slices}))
        options = ("--preset", "amf", "--rounds", 500, "--out", tmp_path / out)
        return ("latency", "train", "--federation", tmp_path / "slices.yaml", *options)

    joined, places = cluster.fedslice, {"voice": "core", "video": "core", "cars": "edge"}
    refusal = joined.error(*train("refused", **places | {"cars": "mars"}))
    assert "slice 'cars' needs 0.001 of the resource 'mars'" in refusal

    whole = joined.json(*train("whole", **places))
    assert (list(whole["slices"]), whole["left_out"]) == (["cars", "video", "voice"], [])
    assert whole["r2"] > 0.9

    assert "needs 3 slices" in joined.error(*train("too-few", voice="core", cars="edge"))
    with joined.start(*train("after-loss", **places, meters="core"), "--json") as process:
        process.wait_for((tmp_path / "after-loss/checkpoint.safetensors").exists)
        assert cluster.seconds_to_report_the_edge_lost(process, "Lost the manager of 'cars'") < 30
        assert json.loads(process.communicate(timeout=180)[0])["left_out"] == ["cars"]
