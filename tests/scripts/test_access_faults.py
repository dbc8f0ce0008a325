"""Training runs as real processes that are killed, interrupted, and starved of disk."""

import contextlib
import os
import random
import resource
import signal
import subprocess
import time
from pathlib import Path

import pandas as pd
import pytest
from ray.cluster_utils import Cluster

from fedslice.common.cluster import loopback_environment
from fedslice.policies.checkpoints import list_checkpoints, verify_checksums

pytestmark = pytest.mark.slow

TRAIN = (
    "access",
    "train",
    "paper",
    "--set",
    "devices=9",
    "--set",
    "slots=35",
    "--method",
    "fdrl-priced",
)


@pytest.fixture
def start(fedslice):
    started = []

    def in_background(*arguments):
        command = [fedslice.path, *map(str, arguments)]
        started.append(
            subprocess.Popen(command, stderr=subprocess.PIPE, text=True, start_new_session=True)
        )
        return started[-1]

    yield in_background
    for process in started:
        process.kill()
        process.communicate()


def wait_for(condition, process):
    deadline = time.monotonic() + 180
    while not condition():
        assert process.poll() is None, process.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.005)


def wait_for_a_new_checkpoint(out, process):
    before = list_checkpoints(out)[-1:]
    wait_for(lambda: list_checkpoints(out)[-1:] > before, process)


def processes_of(session):
    found = []
    for status in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, _, _, own_session = status.read_text().rpartition(")")[2].split()[:4]
            found += [status.parent.name] * (int(own_session) == session and state != "Z")
    return found


def assert_same_as_unbroken(fedslice, out, *options):
    rounds = int(pd.read_csv(out / "curve.csv")["round"].max()) + 3
    resumed, unbroken = (
        fedslice.json(*TRAIN, *options, "--rounds", rounds, "--out", folder, "--resume")
        for folder in (out, out.with_name("unbroken"))
    )
    weights = [
        Path(each["checkpoint"], "policy.safetensors").read_bytes() for each in (resumed, unbroken)
    ]
    assert weights[0] == weights[1]
    assert resumed["device_updates"] == unbroken["device_updates"]
    assert pd.read_csv(out / "curve.csv")["round"].tolist() == list(range(1, rounds + 1))


def test_twenty_kills_end_in_the_weights_of_an_unbroken_run(fedslice, start, tmp_path):
    out, chance, killed_while_saving = tmp_path / "run", random.Random(0), 0
    for kill in range(20):
        process = start(*TRAIN, "--rounds", 10**6, "--save-every", 0, "--out", out, "--resume")
        wait_for_a_new_checkpoint(out, process)
        time.sleep(chance.uniform(0, 0.3))
        if kill % 2:
            wait_for(lambda: any(out.glob(".partial-*/checkpoint_*")), process)
            time.sleep(chance.uniform(0, 0.005))
        process.kill()
        process.wait()
        killed_while_saving += any(out.glob(".partial-*"))
        for checkpoint in list_checkpoints(out):
            verify_checksums(checkpoint)
    assert killed_while_saving >= 3
    assert_same_as_unbroken(fedslice, out)
    assert len(list_checkpoints(out)) == 3
    assert not any(out.glob(".partial-*"))


def test_ctrl_c_saves_in_mid_round_and_leaves_no_process(fedslice, start, tmp_path):
    out, long_rounds = tmp_path / "run", ("--train", "slots_per_round=900")
    process = start(*TRAIN, *long_rounds, "--rounds", 10**6, "--save-every", 0, "--out", out)
    wait_for_a_new_checkpoint(out, process)
    assert "another run is writing" in fedslice.error(
        *TRAIN, *long_rounds, "--out", out, "--resume"
    )
    assert len(processes_of(process.pid)) > 1

    os.killpg(process.pid, signal.SIGINT)
    _, said = process.communicate(timeout=10)

    assert process.returncode == 130
    assert f"saved {list_checkpoints(out)[-1]}" in said
    assert processes_of(process.pid) == []
    assert_same_as_unbroken(fedslice, out, *long_rounds)


def test_a_full_disk_and_a_damaged_checkpoint_cost_nothing_earlier(fedslice, start, tmp_path):
    out = tmp_path / "run"
    process = start(*TRAIN, "--rounds", 10**6, "--save-every", 0, "--out", out)
    wait_for(lambda: len(list_checkpoints(out)) == 3, process)
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))
    _, said = process.communicate(timeout=60)
    assert process.returncode == 2
    assert f"cannot write {out}" in said
    assert "Traceback" not in said

    *_, earlier, newest = list_checkpoints(out)
    replay = newest / "learner_group/learner/state.pkl"
    replay.write_bytes(replay.read_bytes()[:-9])
    message = fedslice.error(*TRAIN, "--out", out, "--resume")
    assert f"{newest} is damaged" in message
    assert earlier.name in message
    newest.rename(tmp_path / "damaged")
    assert_same_as_unbroken(fedslice, out)


def test_two_runs_at_once_both_stay_on_loopback(fedslice, start, addresses_used, tmp_path):
    other = start(*TRAIN, "--rounds", 10**6, "--save-every", 0, "--out", tmp_path / "other")
    wait_for_a_new_checkpoint(tmp_path / "other", other)
    watched = (*TRAIN, "--rounds", 2, "--runners", 1, "--sealed", "--out", tmp_path / "run")
    assert addresses_used(fedslice.path, *watched) == {"127.0.0.1"}
    wait_for_a_new_checkpoint(tmp_path / "other", other)


def test_training_sweeps_and_comparisons_on_two_nodes_and_the_loss_of_one(
    fedslice, start, tmp_path
):
    (tmp_path / "sweep.yaml").write_text(
        "set: {devices: 6}\nrounds: 2\nsearch: {gamma: {grid: [0.5, 0.9]}}"
    )
    with loopback_environment():
        node = {"num_cpus": 1, "node_ip_address": "127.0.0.1"}
        cluster = Cluster(True, head_node_args=node | {"include_dashboard": False})
        try:
            edge = cluster.add_node(**node, resources={"edge": 1})
            joined = ("--address", cluster.address)
            remote = (*TRAIN, *joined, "--runners", 1, "--runner-resource", "edge")

            assert (
                fedslice.json(*remote, "--rounds", 2, "--out", tmp_path / "a")["device_steps"]
                == 1800
            )
            sweep = fedslice.json(
                "access", "tune", tmp_path / "sweep.yaml", *joined, "--out", tmp_path / "b"
            )
            logs = [
                pd.read_json(Path(each["trial"], "result.json"), lines=True)
                for each in sweep["trials"]
            ]
            assert [len(log) for log in logs] == [2, 2]
            compare = ("access", "compare", "paper", "--methods", "a3,gac", "--devices", 6, *joined)
            assert len(fedslice.json(*compare, "--out", tmp_path / "c")["efficiency"]) == 2
            assert "'CPU'" in fedslice.error(
                *TRAIN, *joined, "--runners", 3, "--out", tmp_path / "d"
            )

            process = start(*remote, "--rounds", 10**6, "--save-every", 0, "--out", tmp_path / "e")
            wait_for_a_new_checkpoint(tmp_path / "e", process)
            cluster.remove_node(edge, allow_graceful=False)
            lost_at = time.monotonic()
            assert any("0 of 1 runners answered" in line for line in process.stderr)
            assert time.monotonic() - lost_at < 30
            assert "go on with --resume" in process.communicate(timeout=90)[1]
        finally:
            cluster.shutdown()
    rounds = int(pd.read_csv(tmp_path / "e/curve.csv")["round"].max()) + 1
    assert (
        fedslice.json(*TRAIN, "--rounds", rounds, "--out", tmp_path / "e", "--resume")["rounds"]
        == rounds
    )
