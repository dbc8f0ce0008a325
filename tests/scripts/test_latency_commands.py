import json
import os
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from fedslice.federation.latency.model import load_model
from fedslice.federation.latency.synthetic import synthetic_amf, true_latency_s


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


def processes_of_session(session):
    listed = subprocess.run(
        ["ps", "-o", "stat=", "-s", str(session)], capture_output=True, text=True
    )
    return [state for state in listed.stdout.split() if not state.startswith("Z")]


@pytest.mark.slow
def test_ctrl_c_and_sigkill_both_resume_to_the_unbroken_model(fedslice, table, tmp_path):
    def arguments(out):
        return (
            "latency",
            "train",
            table,
            "--preset",
            "amf",
            "--slices",
            4,
            "--rounds",
            2500,
            "--out",
            out,
        )

    def started_until_it_saves():
        checkpoint = tmp_path / "broken/checkpoint.safetensors"
        before = checkpoint.exists() and checkpoint.read_bytes()
        command = [fedslice.path, *map(str, arguments(tmp_path / "broken")), "--resume"]
        process = subprocess.Popen(
            command, stderr=subprocess.PIPE, text=True, start_new_session=True
        )
        while (checkpoint.exists() and checkpoint.read_bytes()) == before:
            assert process.poll() is None
            time.sleep(0.1)
        return process

    with started_until_it_saves() as process:
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
        _, said = process.communicate(timeout=10)
    assert process.returncode == 130
    assert "--resume" in said
    assert "Traceback" not in said
    assert processes_of_session(process.pid) == []

    with started_until_it_saves() as process:
        process.kill()

    resumed = fedslice.json(*arguments(tmp_path / "broken"), "--resume")
    unbroken = fedslice.json(*arguments(tmp_path / "whole"))
    assert (resumed["rounds"], resumed["slices"]) == (2500, unbroken["slices"])
    weights = [
        (tmp_path / name / "weights.safetensors").read_bytes() for name in ("broken", "whole")
    ]
    assert weights[0] == weights[1]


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
