import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fedslice.federation.latency.joining import open_federation
from fedslice.federation.latency.model import load_model
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.synthetic import synthetic_amf, true_latency_s
from fedslice.federation.latency.training import train

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(scope="module")
def table(fedslice, tmp_path_factory):
    path = tmp_path_factory.mktemp("latency") / "amf.csv"
    fedslice.run("latency", "synthesize", "--out", path, "--rows", 3000)
    return path


@pytest.fixture(scope="module")
def trained(fedslice, table):
    folder = table.with_name("model")
    options = "--preset", "amf", "--slices", 3, "--rounds", 400
    return folder, fedslice.json("latency", "train", table, "--out", folder, *options)


def test_train_reports_its_errors_overall_and_for_each_slice(trained):
    folder, result = trained
    assert (result["rounds"], result["unit"], result["synthetic"]) == (400, "s", True)
    assert result["r2"] > 0.95
    assert list(result["slices"]) == ["slice-1", "slice-2", "slice-3"]
    slices = result["slices"].values()
    assert result["mae"] == pytest.approx(np.mean([each["mae"] for each in slices]))
    assert result["rmse"] ** 2 == pytest.approx(np.mean([each["rmse"] ** 2 for each in slices]))
    assert load_model(folder).summaries


def test_predict_needs_only_the_folder_and_keeps_every_row(fedslice, trained, tmp_path):
    rows = synthetic_amf(200, seed=5).drop(columns="mean").assign(note="=cmd()")
    rows.loc[7, "cpu_usage"] = np.nan
    rows.to_parquet(tmp_path / "rows.parquet")
    shutil.copytree(trained[0], tmp_path / "moved")
    arguments = "latency", "predict", "moved", "rows.parquet", "--out", "out.csv", "--sla", 5
    logged = os.environ | {"PYTHONPROFILEIMPORTTIME": "1"}
    said = fedslice.run(*arguments, "--slice", "slice-2", cwd=tmp_path, env=logged).stderr
    assert "1 of 200 rows have an empty feature" in said
    assert not {"ray", "torch"} & {line.rpartition("|")[2].strip() for line in said.splitlines()}

    out = pd.read_csv(tmp_path / "out.csv")
    added = ["prediction", "lower", "upper", "in_range", "violation_probability"]
    assert list(out) == [*rows, *added]
    assert out["n"].tolist() == rows["n"].tolist()
    assert set(out["note"]) == {"'=cmd()"}
    assert out["prediction"].isna().to_numpy().nonzero()[0].tolist() == [7]
    truth = true_latency_s(rows.cpu_limit, rows.ram_limit.str[:-1].astype(float), rows.n)
    assert (out["prediction"] / truth - 1).abs().median() < 0.05
    assert out["violation_probability"][truth > 8].min() > 0.9
    assert out["violation_probability"][truth < 3].max() < 0.1
    assert "--force" in fedslice.error(*arguments, cwd=tmp_path)


def test_mistakes_get_one_message_and_cost_nothing(fedslice, table, trained, tmp_path):
    folder, out = trained[0], tmp_path / "out"
    before = (folder / "model.json").read_bytes()
    for arguments, message in [
        (("train", table, "--preset", "amf", "--out", folder), "already exists"),
        (("train", table, "--out", out), "--target"),
        (("train", "absent.csv", "--preset", "amf", "--out", out), "absent.csv does not exist"),
        (("train", table, "--preset", "amf", "--strategy", "x", "--out", out), "choose from"),
        (("train", table, "--preset", "amf", "--address", "x", "--out", out), "HOST:PORT"),
        (("train", table, "--target", "delay", "--out", folder, "--force"), "no column 'delay'"),
        (("predict", tmp_path, table, "--out", out), "not a trained latency model"),
        (("predict", folder, table, "--sla", "nan", "--out", out), "--sla"),
    ]:
        assert message in fedslice.error("latency", *arguments)
    assert not out.exists()
    assert (folder / "model.json").read_bytes() == before


def living_processes(session):
    """The ids and titles of the processes that a command, leading a session, has started."""
    command = ["ps", "-o", "pid=,stat=,args=", "-s", str(session)]
    lines = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    fields = (line.split(maxsplit=2) for line in lines)
    return {int(pid): title for pid, state, title in fields if not state.startswith("Z")}


@pytest.fixture
def training(fedslice, table):
    """Starts `train --resume`, and returns the process once it has saved a new checkpoint."""

    def start(out, rounds):
        checkpoint = out / "checkpoint.safetensors"
        before = checkpoint.exists() and checkpoint.read_bytes()
        options = f"--preset amf --slices 4 --rounds {rounds} --resume --json".split()
        process = subprocess.Popen(
            [fedslice.path, "latency", "train", table, "--out", out, *options],
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        while (checkpoint.exists() and checkpoint.read_bytes()) == before:
            assert process.poll() is None
            time.sleep(0.05)
        return process

    return start


@pytest.mark.slow
def test_ctrl_c_and_sigkill_both_resume_to_the_unbroken_model(training, table, tmp_path):
    with training(tmp_path, rounds=2500) as process:
        assert len(living_processes(process.pid)) > 3
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        _, said = process.communicate(timeout=10)
    assert process.returncode == 130
    assert "--resume" in said
    assert "Traceback" not in said
    assert living_processes(process.pid) == {}

    with training(tmp_path, rounds=2500) as process:
        process.kill()
    with training(tmp_path, rounds=2500) as process:
        assert json.loads(process.communicate()[0])["rounds"] == 2500

    with open_federation(Data((table,), preset="amf", slices=4), in_process=True) as opened:
        unbroken = train(*opened, Settings(rounds=2500))
    resumed = load_model(tmp_path)
    np.testing.assert_array_equal(resumed.regressor.weights, unbroken.regressor.weights)
    np.testing.assert_array_equal(
        resumed.sizing.regressor.weights, unbroken.sizing.regressor.weights
    )


@pytest.mark.slow
def test_a_killed_manager_is_reported_and_the_result_stays_whole(training, tmp_path):
    with training(tmp_path, rounds=1500) as process:
        started = living_processes(process.pid)
        os.kill(next(pid for pid in started if "SliceHost" in started[pid]), signal.SIGKILL)
        printed, said = process.communicate()
    assert "Restarted the manager" in said
    assert json.loads(printed)["left_out"] == []


@pytest.mark.slow
def test_pinned_slices_on_two_nodes_one_of_which_is_then_lost(tmp_path):
    isolated = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && "$@"', "-"]
    if not shutil.which("unshare") or subprocess.run([*isolated, "true"]).returncode:
        pytest.skip("a cluster needs a network namespace, to keep it off the real network")
    program = Path(__file__).with_name("latency_on_two_nodes.py")
    done = subprocess.run(
        [*isolated, sys.executable, program], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    seen = json.loads((tmp_path / "seen.json").read_text())

    assert seen["nodes"]["core"] == seen["nodes"]["video"] != seen["nodes"]["edge"]
    assert list(seen["whole"]["slices"]) == ["core", "edge", "video"]
    assert seen["whole"]["r2"] > 0.9
    assert "slice 'edge' needs 0.001 of the resource 'mars'" in seen["unknown_resource"]
    assert seen["seconds_to_report"] < 30
    assert seen["left_out"] == ["edge"]


def test_the_example_federation_file_is_valid():
    sources = Data(federation_file=EXAMPLES / "latency_federation.yaml", preset="amf").sources()
    assert [source.resource for source in sources] == ["core-site", "core-site", "edge-site"]


@pytest.mark.slow
def test_the_example_script_predicts_the_generators_truth():
    command = [sys.executable, EXAMPLES / "latency_federation.py"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    predicted = float(re.search(r"take ([\d.]+) s", printed)[1])
    assert predicted == pytest.approx(true_latency_s(2, 2048, 250), rel=0.1)
