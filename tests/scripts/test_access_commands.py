import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest
import safetensors.torch
import torch
import yaml

from fedslice.policies.assessment import evaluate_policy, prepare_scenario
from fedslice.policies.checkpoints import find_policy_folder
from fedslice.policies.ddqn.stored import StoredPolicy

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = ("--set", "devices=6", "--set", "slots=20")


def test_train_evaluate_and_resume_from_a_printed_scenario(cli, ray_running, tmp_path):
    (tmp_path / "mine.yaml").write_text(cli.run("access", "scenario", "paper", *SMALL).stdout)
    assert yaml.safe_load((tmp_path / "mine.yaml").read_text())["devices"] == 6
    train = ("access", "train", "mine.yaml", "--out", "run", "--method", "hdrl")

    first = cli.json(*train, "--rounds", 2, cwd=tmp_path)
    assert (first["rounds"], first["device_updates"], first["device_steps"]) == (2, 600, 1200)
    refusal = cli.error(*train, cwd=tmp_path).strip()
    assert refusal == "error: run already exists; choose another, or add --resume or --force"
    assert "seed = 0, not 1" in cli.error(*train, "--resume", "--seed", 1, cwd=tmp_path)
    cli.json(*train, "--rounds", 3, "--resume", cwd=tmp_path)
    more = cli.json(*train, "--resume", cwd=tmp_path)
    assert (more["rounds"], more["device_updates"]) == (3, 900)
    assert pd.read_csv(tmp_path / "run/curve.csv")["round"].tolist() == [1, 2, 3]

    evaluate = (
        "access",
        "evaluate",
        more["checkpoint"],
        "paper",
        "--episodes",
        2,
        "--trace",
        "t.parquet",
    )
    figures = cli.json(*evaluate, cwd=tmp_path)
    assert 0.6 < figures["served_share"] < 1
    assert len(figures["network"]["bandwidth_mhz"]) == 5
    assert len(pd.read_parquet(tmp_path / "t.parquet")) == 2 * 100 * 50
    assert "already exists" in cli.error(*evaluate, cwd=tmp_path)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("train", "papr", "--out", "x"), "neither a file nor a preset"),
        (("train", "paper", "--out", "x", "--method", "dqn"), "method: "),
        (
            ("train", "paper", "--out", "x", "--set", "slices.0.bandwidth_mhz=[0,0,0,0]"),
            "no station",
        ),
        (("compare", "paper", "--out", "x", "--methods", "fdrl+gama=1"), "gama: unknown key"),
        (("compare", "paper", "--out", "x", "--devices", "20,many"), "devices.1"),
        (("tune", "none.yaml", "--out", "x"), "cannot read none.yaml"),
    ],
)
def test_a_mistake_exits_with_its_cause_and_writes_nothing(cli, arguments, message, tmp_path):
    assert message in cli.error("access", *arguments, cwd=tmp_path)
    assert list(tmp_path.iterdir()) == []


def test_evaluating_and_explaining_never_import_ray(trained_run):
    program = f"""
import sys
from fedslice.scripts.cli.app import app
for command in (["evaluate", "--episodes=1"], ["explain", "--device=3", "--slot=7"]):
    app(["access", *command, {str(trained_run)!r}, "paper"], standalone_mode=False)
assert "ray" not in sys.modules
"""
    done = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, check=True
    )
    assert "In slot 7, device 3" in done.stdout


def test_the_solvers_own_output_stays_out_of_json(fedslice):
    loaded = ("--set", "devices=70", "--set", "slots=8", "--episodes", 1)
    assert fedslice.json("access", "evaluate", "milp", "paper", *loaded)["efficiency"] > 150


def test_an_export_is_plain_torch_and_a_policy(fedslice, trained_run, tmp_path):
    fedslice.run("access", "export", trained_run, "--service", "streaming", "--out", tmp_path / "q")
    module = torch.nn.Sequential(torch.nn.Linear(12, 27), torch.nn.ReLU(), torch.nn.Linear(27, 1))
    module.load_state_dict(safetensors.torch.load_file(tmp_path / "q/module.safetensors"))
    features = torch.rand(1, 9, 12, generator=torch.Generator().manual_seed(0))
    own = StoredPolicy.load(find_policy_folder(trained_run)).networks([4])
    torch.testing.assert_close(module(features)[..., 0], own(features), atol=1e-4, rtol=1e-5)

    scenario = prepare_scenario("paper")
    whole, one = (
        evaluate_policy(each, scenario, 1).as_json() for each in (trained_run, tmp_path / "q")
    )
    assert one["efficiency"] == pytest.approx(whole["efficiency"], rel=0.02)


def test_compare_prints_the_lead_over_a_users_policy(cli, trials_here, tmp_path):
    shutil.copy(EXAMPLES / "own_policy.py", tmp_path)
    options = ("--methods", "gac,own_policy:ThriftyPolicy", "--episodes", 3, "--out", "c")
    summary = cli.json("access", "compare", "paper", *SMALL, *options, cwd=tmp_path)
    means = pd.read_csv(tmp_path / "c/results.csv").groupby("method")["efficiency"].mean()
    (lead,) = summary["lead_percent"]
    expected = 100 * (means["gac"] / means["own_policy:ThriftyPolicy"] - 1)
    assert lead["percent"] == pytest.approx(expected)


@pytest.mark.slow
def test_compare_takes_a_users_policy_and_resumes(fedslice, cli, ray_running, tmp_path):
    shutil.copy(EXAMPLES / "own_policy.py", tmp_path)
    methods = "fdrl,dac+gamma=0.5,a3,milp,own_policy:ThriftyPolicy"
    compare = (
        "access",
        "compare",
        "paper",
        "--set",
        "slots=10",
        "--methods",
        methods,
        "--out",
        "c",
    )
    sizes = ("--devices", "6,9", "--seeds", 2, "--rounds", 2, "--episodes", 3, "--milp-episodes", 1)

    summary = fedslice.json(*compare, *sizes, cwd=tmp_path)

    results = pd.read_csv(tmp_path / "c/results.csv")
    assert results.groupby("method").size()[methods.split(",")].tolist() == [12, 12, 6, 2, 6]
    assert (results["bound_share"] <= 1 + 1e-9).all()
    assert len(summary["efficiency"]) == 8  # milp played fewer episodes, so it has only leads
    assert len(summary["lead_percent"]) == 8
    alone = evaluate_policy(
        tmp_path / "c/trials/fdrl-9-seed1",
        prepare_scenario("paper", {"slots": 10, "devices": 9}),
        3,
    )
    in_table = results.query("method == 'fdrl' and devices == 9 and seed == 1")["efficiency"]
    assert in_table.tolist() == pytest.approx(alone.evaluation.episodes["efficiency"].tolist())
    for figure in ("figure3-weights", "figure8-efficiency", "learning-curve"):
        assert (tmp_path / f"c/figures/{figure}.pdf").read_bytes().startswith(b"%PDF")
    assert "Served share of broadband" in (tmp_path / "c/report.html").read_text()

    (tmp_path / "other").mkdir()
    (tmp_path / "other/results.csv").write_text("mine")
    assert "move it" in cli.error(*compare[:-1], "other", "--force", cwd=tmp_path)

    kept = tmp_path / "c/trials/fdrl-6-seed0/results.csv"
    written_at = kept.stat().st_mtime_ns
    shutil.rmtree(tmp_path / "c/trials/a3-9-from0")
    cli.json(*compare, *sizes, "--resume", cwd=tmp_path)
    assert kept.stat().st_mtime_ns == written_at
    again = pd.read_csv(tmp_path / "c/results.csv")
    pd.testing.assert_frame_equal(*(each.drop(columns="decision_ms") for each in (again, results)))


def test_a_forced_run_that_cannot_start_loses_nothing(fedslice, trained_run, tmp_path):
    out = shutil.copytree(trained_run, tmp_path / "run")
    assert "HOST:PORT" in fedslice.error(
        "access", "train", "paper", "--out", out, "--force", "--address", "head"
    )
    assert StoredPolicy.load(find_policy_folder(out)).card.slots_trained == 1500
