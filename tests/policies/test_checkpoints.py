import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pyarrow.fs
import pytest
import torch
from ray.rllib.algorithms.algorithm import Algorithm

from fedslice.common.errors import UserError
from fedslice.envs.loading import load_scenario
from fedslice.policies.assessment import evaluate_policy
from fedslice.policies.checkpoints import find_policy_folder
from fedslice.policies.ddqn.stored import StoredPolicy
from fedslice.policies.experiments.comparison import load_comparison
from fedslice.policies.experiments.sweep import Sweep
from fedslice.policies.rllib import FDRLConfig
from fedslice.policies.runs import Run, plan_run, read_curve
from fedslice.policies.training import train

FORMAT_1 = Path(__file__).with_name("format-1")

NEW_PROCESS = """
import sys, numpy as np, torch
from ray.rllib.algorithms.algorithm import Algorithm
from ray.rllib.core.rl_module.rl_module import RLModule

module = RLModule.from_checkpoint(sys.argv[1] + "/learner_group/learner/rl_module/default_policy")
seen = {"observation": torch.ones(1, 7, 17, 12), "action_mask": torch.eye(17)[None, :7]}
assert module.forward_inference({"obs": seen})["actions"].tolist() == [list(range(7))]
algorithm = Algorithm.from_checkpoint(sys.argv[1])
assert np.array_equal(module.online.rows(), algorithm.learner.stack.online.rows())
algorithm.train()
np.save(sys.argv[2], algorithm.learner.stack.online.rows())
"""


@pytest.fixture
def algorithm(ray_running):
    config = FDRLConfig().environment(env_config={"devices": 7, "slots": 45})
    algorithm = config.training(
        method="fdrl-priced", slots_per_round=30, replay_capacity=40
    ).build_algo()
    algorithm.train()
    algorithm.train()
    return algorithm


@pytest.mark.slow
def test_a_new_process_continues_exactly_with_no_set_up(algorithm, tmp_path):
    checkpoint = algorithm.save_to_path(tmp_path / "saved")
    subprocess.run([sys.executable, "-c", NEW_PROCESS, checkpoint, tmp_path / "w.npy"], check=True)
    algorithm.train()
    np.testing.assert_array_equal(
        np.load(tmp_path / "w.npy"), algorithm.learner.stack.online.rows()
    )


def test_saving_over_a_checkpoint_keeps_the_users_files(algorithm, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    algorithm.save_to_path("saved")
    Path("saved/notes.txt").write_text("mine")
    algorithm.train()
    algorithm.save_to_path("saved")
    assert Algorithm.from_checkpoint(str(tmp_path / "saved")).iteration == 3
    assert Path("saved/notes.txt").read_text() == "mine"
    with pytest.raises(UserError, match="new, empty or a checkpoint"):
        algorithm.save_to_path(tmp_path)


def test_a_checkpoint_goes_to_and_comes_from_another_file_system(algorithm, tmp_path):
    bucket = pyarrow.fs.SubTreeFileSystem(str(tmp_path), pyarrow.fs.LocalFileSystem())
    algorithm.save_to_path("team/saved", filesystem=bucket)
    restored = Algorithm.from_checkpoint("team/saved", filesystem=bucket)
    np.testing.assert_array_equal(
        restored.learner.stack.online.rows(), algorithm.learner.stack.online.rows()
    )
    restored.restore_from_path((tmp_path / "team/saved").as_uri())
    with pytest.raises(UserError, match="needs a new folder"):
        algorithm.save_to_path("team/saved", filesystem=bucket)


@pytest.mark.parametrize("name", ["policy.safetensors", "policy.json", "env_runner/state.pkl"])
@pytest.mark.parametrize("damage", ["flip", "remove"])
def test_a_damaged_checkpoint_is_named(algorithm, name, damage, tmp_path):
    file = Path(algorithm.save_to_path(tmp_path / "saved"), name)
    content = file.read_bytes()
    file.unlink()
    if damage == "flip":
        file.write_bytes(content[:-9] + bytes([content[-9] ^ 1]) + content[-8:])
    with pytest.raises(UserError, match="saved is damaged"):
        algorithm.restore_from_path(tmp_path / "saved")


def test_devices_of_any_number_get_the_model_of_their_service_by_name(trained_run):
    stored, paper = StoredPolicy.load(find_policy_folder(trained_run)), load_scenario("paper")
    services = [paper.services[2].model_dump(), paper.services[0].model_dump()]
    rows = stored.for_scenario(
        load_scenario(paper, {"devices": 130, "services": services})
    ).networks.rows()
    np.testing.assert_array_equal(rows, stored.networks([2, 0] * 65).rows())
    with pytest.raises(UserError, match="no model for the service 'voice'"):
        stored.for_scenario(load_scenario(paper, {"services.0.name": "voice"}))


def test_a_policy_keeps_the_observation_that_it_was_trained_on(ray_running, tmp_path):
    scenario = load_scenario("paper", {"devices": 6, "slots": 10})
    run = plan_run(scenario, {"slots_per_round": 30}, preset="paper")
    assert (run.hyperparameters.gamma, run.scenario.observation, run.scenario.reward) == (
        0.99,
        "paper",
        "shared",
    )
    train(run, tmp_path, 1)
    full, paper = (
        evaluate_policy(tmp_path, load_scenario(scenario, {"observation": kind}))
        for kind in ("full", "paper")
    )
    assert full.as_json()["efficiency"] == paper.as_json()["efficiency"]


def test_format_1_policies_open_and_give_the_values_that_they_gave():
    expected = json.loads((FORMAT_1 / "expected.json").read_text())
    features = torch.linspace(0, 1, 12)
    stored = StoredPolicy.load(find_policy_folder(FORMAT_1 / "run"))
    for policy in (stored, StoredPolicy.load(FORMAT_1 / "export")):
        assert policy.module(device=1)(features).item() == pytest.approx(expected["q"], abs=1e-5)


def test_a_format_1_run_resumes(ray_running, tmp_path):
    out = shutil.copytree(FORMAT_1 / "run", tmp_path / "run")
    run = Run.load(out / "run.json")
    assert (
        train(run, out, 3, resume=True).device_updates
        == 3 * 3 * run.hyperparameters.slots_per_round
    )
    assert read_curve(out)["round"].tolist() == [1, 2, 3]
    assert Algorithm.from_checkpoint(str(find_policy_folder(FORMAT_1 / "run"))).iteration == 2


def test_format_1_comparisons_and_sweeps_open():
    comparison = load_comparison(FORMAT_1 / "comparison")
    assert set(comparison.results["method"]) == set(comparison.plan.methods) == {"fdrl", "a3"}
    assert Sweep.load(FORMAT_1 / "sweep.json").values("gamma") == [0.5, 0.9]


@pytest.mark.parametrize(
    ("name", "load"),
    [
        ("export/policy.json", lambda path: StoredPolicy.load(path.parent)),
        ("run/run.json", Run.load),
        ("comparison/comparison.json", lambda path: load_comparison(path.parent)),
        ("sweep.json", Sweep.load),
    ],
)
def test_a_newer_format_is_refused(name, load, tmp_path):
    path = shutil.copytree(FORMAT_1, tmp_path / "copy") / name
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 99}))
    with pytest.raises(UserError, match="format version 99"):
        load(path)
