"""Training runs as real processes that are killed, interrupted, and starved of disk."""

import os
import random
import resource
import signal
import time
from pathlib import Path

import pandas as pd
import pytest

from fedslice.policies.checkpoints import list_checkpoints, verify_checkpoint

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("ray_running")]

SMALL = ("--set", "devices=9", "--set", "slots=35")
TRAIN = ("access", "train", "paper", *SMALL, "--method", "fdrl-priced")
ENDLESS = ("--rounds", 10**6, "--save-every", 0)


def wait_for_a_new_checkpoint(out, process):
    process.wait_for_change(lambda: list_checkpoints(out)[-1:])


def assert_same_as_unbroken(cli, out, *options):
    rounds = int(pd.read_csv(out / "curve.csv")["round"].max()) + 3
    resumed, unbroken = (
        cli.json(*TRAIN, *options, "--rounds", rounds, "--out", folder, "--resume")
        for folder in (out, out.with_name("unbroken"))
    )
    weights = [
        Path(each["checkpoint"], "policy.safetensors").read_bytes() for each in (resumed, unbroken)
    ]
    assert weights[0] == weights[1]
    assert resumed["device_updates"] == unbroken["device_updates"]
    assert pd.read_csv(out / "curve.csv")["round"].tolist() == list(range(1, rounds + 1))


def test_twenty_kills_end_in_the_weights_of_an_unbroken_run(fedslice, cli, tmp_path):
    out, chance, killed_while_saving = tmp_path / "run", random.Random(0), 0
    for kill in range(20):
        with fedslice.start(*TRAIN, *ENDLESS, "--out", out, "--resume") as process:
            wait_for_a_new_checkpoint(out, process)
            time.sleep(chance.uniform(0, 0.3))
            if kill % 2:
                process.wait_for(lambda: any(out.glob(".partial-*/change/new/checkpoint_*")))
                time.sleep(chance.uniform(0, 0.005))
            process.kill()
        killed_while_saving += any(out.glob(".partial-*"))
        for checkpoint in list_checkpoints(out):
            verify_checkpoint(checkpoint)
    assert killed_while_saving >= 3
    assert_same_as_unbroken(cli, out)
    assert len(list_checkpoints(out)) == 3
    assert not any(out.glob(".partial-*"))


def test_ctrl_c_saves_in_mid_round_and_leaves_no_process(fedslice, cli, tmp_path):
    out, long_rounds = tmp_path / "run", ("--train", "slots_per_round=900")
    with fedslice.start(*TRAIN, *long_rounds, *ENDLESS, "--out", out) as process:
        wait_for_a_new_checkpoint(out, process)
        second_run = fedslice.error(*TRAIN, *long_rounds, "--out", out, "--resume")
        assert "another run is writing" in second_run
        assert len(process.family()) > 1
        os.killpg(process.pid, signal.SIGINT)
        _, said = process.communicate(timeout=10)

    assert process.returncode == 130
    assert f"saved {list_checkpoints(out)[-1]}" in said
    assert process.family() == {}
    assert_same_as_unbroken(cli, out, *long_rounds)


def test_a_full_disk_and_a_damaged_checkpoint_cost_nothing_earlier(fedslice, cli, tmp_path):
    out = tmp_path / "run"
    with fedslice.start(*TRAIN, *ENDLESS, "--out", out) as process:
        process.wait_for(lambda: len(list_checkpoints(out)) == 3)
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
    assert_same_as_unbroken(cli, out)


def test_two_runs_at_once_both_stay_on_loopback(fedslice, addresses_used, tmp_path):
    with fedslice.start(*TRAIN, *ENDLESS, "--out", tmp_path / "other") as other:
        wait_for_a_new_checkpoint(tmp_path / "other", other)
        watched = (*TRAIN, "--rounds", 2, "--runners", 1, "--sealed", "--out", tmp_path / "run")
        assert addresses_used(fedslice.path, *watched) == {"127.0.0.1"}
        wait_for_a_new_checkpoint(tmp_path / "other", other)
