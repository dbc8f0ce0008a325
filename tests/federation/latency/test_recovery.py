"""Losing a slice, and going on from a checkpoint."""

import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

from fedslice.common.errors import UserError
from fedslice.federation.latency.joining import open_federation
from fedslice.federation.latency.model import load_model
from fedslice.federation.latency.runtime import actors
from fedslice.federation.latency.runtime.federation import QuorumError
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.stages.checkpoint import CHECKPOINT_FILE, Checkpoint
from fedslice.federation.latency.synthetic import synthetic_amf, write_synthetic_amf
from fedslice.federation.latency.tasks import Reply
from fedslice.federation.latency.training import train


@pytest.fixture
def data(tmp_path):
    files = tuple(tmp_path / f"{name}.csv" for name in "abc")
    for seed, file in enumerate(files):
        write_synthetic_amf(file, 300, seed)
    return Data(files, preset="amf")


@pytest.fixture
def a_host_each(ray_running, monkeypatch):
    monkeypatch.setattr(actors, "shared_host_count", lambda: 3)


def process_ids(federation):
    return federation.run(lambda own: Reply(open=os.getpid())).open


def test_a_manager_killed_in_mid_round_comes_back_with_its_rows(a_host_each, data):
    said = []
    with open_federation(data, notify=said.append) as (federation, _):

        def task(own):
            if os.getpid() == victim:
                os.kill(victim, signal.SIGKILL)
            return Reply({"target": own.training.target.sum()}, own.random("batch").random())

        victim = None
        unbroken = federation.run(task)
        victim = process_ids(federation)["b"]
        repeated = federation.run(task)
    assert repeated.totals == unbroken.totals
    assert all(repeated.open[name] != unbroken.open[name] for name in "abc")
    assert said == [
        "Lost the manager of 'b': its process or node died.",
        "Restarted the manager of 'b' with its rows.",
    ]


@pytest.mark.slow
def test_a_manager_that_falls_silent_is_reported_within_30_seconds(a_host_each, data):
    heard = []
    with open_federation(data, notify=lambda text: heard.append((time.monotonic(), text))) as (
        federation,
        _,
    ):
        victim = process_ids(federation)["c"]
        os.kill(victim, signal.SIGSTOP)
        stopped = time.monotonic()
        try:
            assert process_ids(federation)["c"] != victim
        finally:
            if Path(f"/proc/{victim}").exists():
                os.kill(victim, signal.SIGKILL)
    assert "Lost the manager of 'c': no answer" in heard[0][1]
    assert heard[0][0] - stopped < 30


@pytest.mark.slow
def test_training_goes_on_without_a_slice_and_stops_below_the_quorum(a_host_each, data, tmp_path):
    def run(victims, folder, resume=False):
        with open_federation(data) as (federation, schema):
            ids = process_ids(federation)

            def kill_for_good(stage, done, total):
                if (stage, done) == ("latency model", 10):
                    for name in victims:
                        (tmp_path / f"{name}.csv").rename(tmp_path / f"{name}.away")
                        os.kill(ids[name], signal.SIGKILL)

            checkpoint = Checkpoint(folder, resume=resume)
            try:
                return train(
                    federation,
                    schema,
                    Settings(rounds=30),
                    checkpoint=checkpoint,
                    progress=kill_for_good,
                )
            finally:
                for away in tmp_path.glob("*.away"):
                    away.rename(away.with_suffix(".csv"))

    model = run("b", None)
    assert [entry.name for entry in model.trust if entry.left_out] == ["b"]
    assert (model.training.rounds, model.errors.rows) == (30, 120)

    with pytest.raises(QuorumError, match="1 of the slices are left and the quorum is 2"):
        run("ab", tmp_path / "model")
    assert Checkpoint(tmp_path / "model", resume=True).get("latency model").rounds_done == 10
    resumed, unbroken = run("", tmp_path / "model", resume=True), run("", None)
    np.testing.assert_array_equal(resumed.regressor.weights, unbroken.regressor.weights)


@pytest.mark.parametrize("stage", ["latency model", "sizing model"])
def test_an_interrupted_run_ends_with_the_weights_of_an_unbroken_one(
    data, train_here, tmp_path, stage
):
    def interrupt(*progress):
        if progress[:2] == (stage, 7):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_here(data, checkpoint=Checkpoint(tmp_path), progress=interrupt, rounds=20)
    seen, checkpoint = [], Checkpoint(tmp_path, resume=True)
    resumed = train_here(
        data, checkpoint=checkpoint, progress=lambda *at: seen.append(at), rounds=20
    )
    unbroken = train_here(data, rounds=20)
    assert seen[0][:2] == (stage, 8)
    np.testing.assert_array_equal(resumed.regressor.weights, unbroken.regressor.weights)
    np.testing.assert_array_equal(
        resumed.sizing.regressor.weights, unbroken.sizing.regressor.weights
    )


def test_a_checkpoint_of_another_run_or_a_damaged_one_is_refused(data, train_here, tmp_path):
    train_here(data, checkpoint=Checkpoint(tmp_path), rounds=3)
    with pytest.raises(UserError, match="different settings"):
        train_here(data, checkpoint=Checkpoint(tmp_path, resume=True), strategy="fedavg")
    write_synthetic_amf(data.files[0], 300, seed=9)
    with pytest.raises(UserError, match="different slices or rows"):
        train_here(data, checkpoint=Checkpoint(tmp_path, resume=True), rounds=3)

    whole = (tmp_path / CHECKPOINT_FILE).read_bytes()
    for content, message in [
        (whole[:-100], "is damaged"),
        (whole[:-4] + b"oops", "is damaged"),
    ]:
        (tmp_path / CHECKPOINT_FILE).write_bytes(content)
        with pytest.raises(UserError, match=message):
            Checkpoint(tmp_path, resume=True)


def test_one_changed_test_row_is_enough_to_refuse_a_resume(train_here, tmp_path):
    table = synthetic_amf(300).assign(at=np.arange(300))
    data = Data(frames={"a": table}, preset="amf", time_column="at")
    train_here(data, checkpoint=Checkpoint(tmp_path), rounds=1, train_alone=False)
    table.loc[299, "mean"] += 1
    with pytest.raises(UserError, match="different rows"):
        train_here(data, checkpoint=Checkpoint(tmp_path, resume=True), rounds=1)


def test_a_checkpoint_stored_in_format_1_still_opens():
    stored = Path(__file__).with_name("format-1")
    state = Checkpoint(stored, resume=True).get("latency model")
    assert state.rounds_done == 200
    np.testing.assert_array_equal(state.best_weights, load_model(stored).regressor.weights)


def test_a_run_that_release_0_1_left_unfinished_goes_on_with_the_same_rows(train_here, tmp_path):
    folder = shutil.copytree(Path(__file__).with_name("format-1-interrupted"), tmp_path / "run")
    data, seen = Data((folder / "rows.csv",), target="delay", slices=2), []
    model = train_here(
        data,
        checkpoint=Checkpoint(folder, resume=True),
        progress=lambda *at: seen.append(at),
        network="paper",
        train_alone=False,
    )
    assert seen[0] == ("latency model", 3701, 4000)
    assert model.errors.mae == pytest.approx(0.982, rel=0.1)  # as that release ended it


SAVING_EVERY_ROUND = """
import sys
from pathlib import Path
from fedslice.federation.latency import joining, settings, sources, training
from fedslice.federation.latency.stages import checkpoint

checkpoint._SAVE_EVERY_S = 0
out, *files = map(Path, sys.argv[1:])
data = sources.Data(tuple(files), preset="amf")
with joining.open_federation(data, in_process=True) as (federation, schema):
    trained = training.train(
        federation,
        schema,
        settings.Settings(rounds=400),
        checkpoint=checkpoint.Checkpoint(out, resume=True),
        progress=lambda stage, done, total: print(done, flush=True),
    )
trained.save(out, force=True)
"""


@pytest.mark.slow
def test_twenty_kills_at_random_moments_lose_nothing(data, train_here, tmp_path):
    command = [sys.executable, "-c", SAVING_EVERY_ROUND, tmp_path / "model", *data.files]
    first_rounds = []
    for delay_s in np.random.default_rng(0).uniform(0, 0.05, 20):
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            first_rounds.append(int(process.stdout.readline()))
            time.sleep(delay_s)
            process.kill()
    assert first_rounds == sorted(set(first_rounds))
    subprocess.run(command, check=True, capture_output=True)
    weights = load_model(tmp_path / "model").regressor.weights
    np.testing.assert_array_equal(weights, train_here(data, rounds=400).regressor.weights)
