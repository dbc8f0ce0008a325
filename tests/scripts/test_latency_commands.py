import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fedslice.common.folders import claim_folder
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
    terms = [(each["mae"], each["rmse"] ** 2) for each in slices]
    means = np.average(terms, axis=0, weights=[each["test_rows"] for each in slices])
    assert [result["mae"], result["rmse"] ** 2] == pytest.approx(means)
    assert result["total_rounds"] > 400 + 200
    assert load_model(folder).attachments


def test_predict_needs_only_the_folder_and_keeps_every_row(fedslice, cli, trained, tmp_path):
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
    added = [
        "prediction",
        "lower",
        "upper",
        "in_range",
        "violation_probability",
        "headroom",
        "out_of_range",
    ]
    assert list(out) == [*rows, *added]
    assert out["n"].tolist() == rows["n"].tolist()
    assert set(out["note"]) == {"'=cmd()"}
    assert out["prediction"].isna().to_numpy().nonzero()[0].tolist() == [7]
    truth = true_latency_s(rows.cpu_limit, rows.ram_limit.str[:-1].astype(float), rows.n)
    assert (out["prediction"] / truth - 1).abs().median() < 0.05
    assert out["violation_probability"][truth > 8].min() > 0.9
    assert out["violation_probability"][truth < 3].max() < 0.1
    assert "--force" in cli.error(*arguments, cwd=tmp_path)


def test_mistakes_get_one_message_and_cost_nothing(
    fedslice, cli, ray_running, table, trained, tmp_path
):
    folder, out = trained[0], tmp_path / "out"
    before = (folder / "model.json").read_bytes()
    for arguments, message in [
        (("train", table, "--preset", "amf", "--out", folder), "already exists"),
        (("train", table, "--out", out), "--target"),
        (("train", "absent.csv", "--preset", "amf", "--out", out), "absent.csv does not exist"),
        (("train", table, "--preset", "amf", "--strategy", "x", "--out", out), "choose from"),
        (("train", table, "--target", "delay", "--out", folder, "--force"), "no column 'delay'"),
        (("predict", tmp_path, table, "--out", out), "not a fedslice latency model"),
        (("predict", folder, table, "--sla", "nan", "--out", out), "--sla"),
    ]:
        assert message in cli.error("latency", *arguments)
    joining = ("train", table, "--preset", "amf", "--address", "x", "--out", out)
    assert "HOST:PORT" in fedslice.error("latency", *joining)  # a running Ray would be used
    assert not out.exists()
    assert (folder / "model.json").read_bytes() == before


@pytest.fixture
def training(fedslice, table):
    """Starts `train --resume`, and gives the process once it has saved a new checkpoint."""

    @contextmanager
    def start(out, rounds):
        checkpoint = out / "checkpoint.safetensors"
        options = f"--preset amf --slices 4 --rounds {rounds} --resume --json".split()
        with fedslice.start("latency", "train", table, "--out", out, *options) as process:
            process.wait_for_change(lambda: checkpoint.exists() and checkpoint.stat().st_mtime_ns)
            yield process

    return start


@pytest.mark.slow
def test_ctrl_c_and_sigkill_both_resume_to_the_unbroken_model(training, table, tmp_path):
    with training(tmp_path, rounds=800) as process:
        assert len(process.family()) > 3
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        _, said = process.communicate(timeout=10)
    assert process.returncode == 130
    assert "--resume" in said
    assert "Traceback" not in said
    assert process.family() == {}

    with training(tmp_path, rounds=800) as process:
        process.kill()
    with training(tmp_path, rounds=800) as process:
        assert json.loads(process.communicate()[0])["rounds"] == 800

    with open_federation(Data((table,), preset="amf", slices=4), in_process=True) as opened:
        unbroken = train(*opened, Settings(rounds=800))
    resumed = load_model(tmp_path)
    np.testing.assert_array_equal(resumed.regressor.weights, unbroken.regressor.weights)
    np.testing.assert_array_equal(
        resumed.sizing.regressor.weights, unbroken.sizing.regressor.weights
    )


@pytest.mark.slow
def test_a_killed_manager_is_reported_and_the_result_stays_whole(training, tmp_path):
    with training(tmp_path, rounds=800) as process:
        started = process.family()
        os.kill(next(pid for pid in started if "SliceHost" in started[pid]), signal.SIGKILL)
        printed, said = process.communicate()
    assert "Restarted the manager" in said
    assert json.loads(printed)["left_out"] == []


def test_a_folder_that_another_run_holds_is_refused(fedslice, table, tmp_path):
    with claim_folder(tmp_path, resume=False, force=False):
        second_run = ("latency", "train", table, "--preset", "amf", "--out", tmp_path)
        assert "another run is writing" in fedslice.error(*second_run)


def test_the_example_federation_file_is_valid():
    sources = Data(federation_file=EXAMPLES / "latency_federation.yaml", preset="amf").sources()
    assert [source.resource for source in sources] == ["core-site", "core-site", "edge-site"]


@pytest.mark.slow
def test_the_example_script_predicts_the_generators_truth():
    command = [sys.executable, EXAMPLES / "latency_federation.py"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    predicted = float(re.search(r"take ([\d.]+) s", printed)[1])
    assert predicted == pytest.approx(true_latency_s(2, 2048, 250), rel=0.1)
