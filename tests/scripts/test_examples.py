"""Each example, run as its docstring says."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

from fedslice.federation.latency.synthetic import write_synthetic_amf

EXAMPLES = Path(__file__).parents[2] / "examples"


def run_example(name, folder, *arguments):
    for source in EXAMPLES.glob(f"{name}.*"):
        shutil.copy(source, folder)
    done = subprocess.run(
        [sys.executable, f"{name}.py", *arguments], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.slow
def test_the_access_tutorial_trains_compares_and_explains(tmp_path):
    printed = run_example("tutorial_access", tmp_path)
    rewards = {name: float(value) for name, value in re.findall(r"(\w+): reward (\S+),", printed)}
    at_random = float(re.search(r"random choices earned (\S+)\.", printed)[1])
    assert list(rewards) == ["fdrl", "a3", "mine"]
    assert min(rewards.values()) > at_random
    assert "In slot 20, device 3" in printed


@pytest.mark.slow
def test_the_latency_tutorial_finds_its_own_truth(tmp_path):
    printed = run_example("tutorial_latency", tmp_path)
    assert float(re.search(r"predicted delay is ([\d.]+)", printed)[1]) == pytest.approx(
        19, rel=0.1
    )
    assert "cpus at 3" in printed  # 2 give a median of 19, too near the SLA of 20
    assert float(re.search(r"R2: (\S+)", printed)[1]) > 0.95
    assert (tmp_path / "runs/tutorial-latency/model.json").exists()


@pytest.mark.slow
def test_stock_dqn_trains_by_the_registered_name_and_is_evaluated(fedslice, tmp_path):
    printed = run_example("stock_dqn", tmp_path)
    assert float(re.search(r"TD error (\S+)", printed)[1]) > 0
    evaluate = ("access", "evaluate", "runs/stock-dqn", "paper", "--set", "devices=6")
    assert fedslice.json(*evaluate, cwd=tmp_path)["served_share"] > 0.2


@pytest.mark.slow
def test_a_plain_tuner_finds_that_foresight_pays(tmp_path):
    assert "best gamma 0.9, restored at round 4" in run_example("plain_tuner", tmp_path)


@pytest.mark.slow
def test_the_sweep_ranks_its_trials_logs_them_and_resumes(fedslice, cli, tmp_path):
    tune = ("access", "tune", EXAMPLES / "sweep.yaml", "--out", tmp_path / "sweep")
    trials = pd.DataFrame(fedslice.json(*tune)["trials"])
    assert sorted(trials["gamma"]) == [0.5, 0.5, 0.9, 0.9]
    assert trials["lr"].nunique() == 4
    assert trials["rounds"][0] == 8
    assert list(Path(trials["trial"][0]).glob("events.out.tfevents*"))
    evaluate = ("access", "evaluate", trials["trial"][0], "costly-handoff", "--episodes", 1)
    assert cli.json(*evaluate)["efficiency"] > 100
    pd.testing.assert_frame_equal(pd.DataFrame(fedslice.json(*tune, "--resume")["trials"]), trials)


@pytest.mark.slow
def test_advised_limits_shorten_the_attach_storm(cli, ray_running, tmp_path):
    write_synthetic_amf(tmp_path / "amf.csv", rows=12_000)
    cli.run(
        "latency",
        "train",
        "amf.csv",
        "--preset",
        "amf",
        "--slices",
        4,
        "--out",
        "amf",
        cwd=tmp_path,
    )
    printed = run_example("attach_storm", tmp_path, "amf", "4")
    seconds = {
        case: int(took)
        for case, took in re.findall(r"^(.*): served .* back in (\d+) s", printed, re.M)
    }
    for policy in ("fdrl", "a3"):
        assert seconds[f"advised limits, {policy}"] < seconds[f"tight limits, {policy}"]


@pytest.mark.slow
def test_slice_kpis_train_and_explain_a_latency_model_as_they_are(cli, ray_running, tmp_path):
    cli.run(
        "access",
        "evaluate",
        "a3",
        "paper",
        "--set",
        "grant=uniform",
        "--kpis",
        "kpis",
        cwd=tmp_path,
    )
    files = sorted((tmp_path / "kpis").glob("*.csv"))
    trained = cli.json(
        "latency", "train", *files, "--target", "mean_delay(ms)", "--out", "model", cwd=tmp_path
    )
    assert set(trained["features"]) == {
        "devices",
        "demand(Mbit/s)",
        "bandwidth(MHz)",
        "mean_sinr(dB)",
        "handoffs",
    }
    assert (len(trained["slices"]), trained["left_out"]) == (5, [])
    cli.run("latency", "explain", "model", files[0], "--out", "report", cwd=tmp_path)
    assert "mean_sinr" in (tmp_path / "report/report.html").read_text()
