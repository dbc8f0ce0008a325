"""Programs that follow the manual of version 0.1 keep working.

`released-blocks/` holds that manual's Python blocks word for word, by page and position. Never edit
them. It also has the one example that was rewritten since; tests/scripts runs the others.
"""

import ast
import pkgutil
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from fedslice import evaluate_access, export_access
from fedslice.federation.latency.synthetic import write_synthetic_amf

BLOCKS = Path(__file__).with_name("released-blocks")
RELEASED_NAMES = {
    "common.arrays": "IntArray",
    "common.cluster": "start_ray",
    "common.tables": "read_table",
    "envs.parallel_env": "AccessEnv",
    "envs.rllib": "ENV_NAME",
    "envs.simulator": "Simulator Observation",
    "envs.scenario": "Scenario",
    "envs.randomness": "Purpose episodes_for",
    "policies.policy": "Policy",
    "policies.assessment": "evaluate_policy prepare_scenario",
    "policies.runs": "Run plan_run",
    "policies.training": "train",
    "policies.catalogue": "open_policy",
    "policies.evaluation": "play",
    "policies.rllib": "FDRL FDRLConfig",
    "federation.latency.joining": "open_federation",
    "federation.latency.settings": "Settings",
    "federation.latency.sources": "Data",
    "federation.latency.synthetic": "write_synthetic_amf",
    "federation.latency.tasks": "Reply SliceData",
    "federation.latency.training": "train",
    "federation.latency.model": "load_model",
    "explain.latency.advice": "advise",
    "explain.latency.explainer": "Explainer",
    "explain.console.app": "create_app",
    # The pickles in stored RLlib checkpoints name these.
    "policies.rllib.algorithm": "FDRL",
    "policies.rllib.config": "FDRLConfig",
    "policies.rllib.learner": "StackedLearner",
    "policies.rllib.module": "StackedQModule",
    "policies.rllib.runner": "BatchedRunner",
    "federation.access.callback": "FederationCallback",
}


@pytest.fixture(autouse=True)
def in_an_empty_folder(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)


def run_block(name):
    """Run a block here, and return its variables."""
    return runpy.run_path(str(BLOCKS / f"{name}.txt"))


def run_script(*parts):
    """Run blocks and other code as one script in a new process, and return what it printed."""
    Path("script.py").write_text("\n".join(parts))
    done = subprocess.run([sys.executable, "script.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def block(name):
    return (BLOCKS / f"{name}.txt").read_text()


def test_every_released_name_imports():
    for module, names in RELEASED_NAMES.items():
        for name in names.split():
            assert pkgutil.resolve_name(f"fedslice.{module}:{name}") is not None


# What version 0.1 measured on two test episodes of `paper`.
@pytest.mark.parametrize(
    ("policy", "figures"),
    [
        ("gac", [157.992124, 198.114982, 12.575, 0.7559]),
        ("greedy", [183.794271, 219.550275, 5.34, 0.804]),
        ("a3", [175.381671, 204.548694, 4.7525, 0.7675]),
        (BLOCKS.parents[1] / "policies/format-1/run", [175.1521, 199.539573, 3.6575, 0.75]),
    ],
    ids=["gac", "greedy", "a3", "stored"],
)
def test_the_papers_scenario_gives_the_released_figures(policy, figures):
    found = evaluate_access(policy, "paper", episodes=2)
    names = ("efficiency", "throughput_mbps", "handoff_cost", "served_share")
    # On another processor, rounding may tip a few of the 10,000 choices.
    assert [found[name] for name in names] == pytest.approx(figures, rel=5e-3)


def test_the_pettingzoo_block_plays_a_whole_episode():
    variables = run_block("access-2")
    assert len(variables["rewards"]) == 50
    assert all(variables["truncated"].values())


def test_the_table_block_reads_sizes_and_text():
    Path("kpis.csv").write_text("source,ram_limit\nedge,512Mi\ncore,\nlab,4Gi\n")
    variables = run_block("tables-1")
    np.testing.assert_array_equal(variables["ram_mib"], [512, np.nan, 4096])
    assert list(variables["sources"]) == ["edge", "core", "lab"]


@pytest.mark.slow
def test_the_explanation_block_explains_advises_and_plots(fedslice):
    write_synthetic_amf(Path("all.csv"))
    fedslice.run("latency", "train", "all.csv", "--preset=amf", "--rounds=300", "--out=runs/amf")
    write_synthetic_amf(Path("amf.csv"), rows=30)
    printed = run_script("import matplotlib; matplotlib.use('agg')", block("explanations-1"))
    sentence, recommendation = printed.splitlines()
    assert sentence.startswith("The predicted")
    assert "cpu_limit" in recommendation


def test_the_torch_block_loads_an_export(trained_run):
    export_access(trained_run, service="streaming", out="runs/streaming")
    values = run_block("ray-3")["q"](torch.eye(12))
    assert values.isfinite().all()
    assert values.std() > 0


@pytest.mark.slow
def test_the_training_block_trains_and_evaluates():
    means = ast.literal_eval(run_script(block("access-1")).splitlines()[-1])
    assert means["efficiency"] > 100


@pytest.mark.slow
def test_the_rllib_blocks_train_save_and_restore():
    start = "from fedslice.common.cluster import start_ray; start_ray()"  # as the page says to
    report = "print(algorithm.iteration, algorithm.config.gamma, len(module.get_state()) > 0)"
    printed = run_script(start, block("ray-1"), block("ray-2"), report)
    assert printed.splitlines()[-1] == "1 0.8 True"


@pytest.mark.slow
def test_the_released_stock_dqn_trains_and_plays_through_its_own_policy(fedslice):
    Path("stock_dqn.py").write_text(block("stock_dqn"))
    assert "TD error" in run_script("import stock_dqn; stock_dqn.main()")
    evaluate = ("access", "evaluate", "stock_dqn:StockPolicy", "paper", "--set", "devices=6")
    assert fedslice.json(*evaluate, "--episodes", 2)["served_share"] > 0.2
