"""The access functions: the same results as the commands, and plain refusals."""

import json
import shutil
from dataclasses import asdict
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import yaml

import fedslice as library
from fedslice import UserError

SMALL = {"devices": 6, "slots": 20}
SMALL_FLAGS = ("--set", "devices=6", "--set", "slots=20")


class BestOrIdle(library.Policy):
    grid: ClassVar = {"joins": (0, 1)}

    def __init__(self, joins):
        self.joins = joins

    def act(self, observation):
        pairs = observation.candidates
        return self.joins * np.where(pairs.allowed, pairs.immediate_value(), -np.inf).argmax(-1)


@pytest.fixture(scope="module")
def run(ray_running, tmp_path_factory):
    out = str(tmp_path_factory.mktemp("access") / "<b>run")
    return library.train_access(
        "paper", out=out, method="hdrl", rounds=2, seed=3, hyperparameters={"gamma": 0.5}, **SMALL
    )


def untimed(figures):
    return {name: value for name, value in figures.items() if name != "decision_ms"}


def test_both_doors_train_the_same_weights(fedslice, run, tmp_path):
    options = ("--method", "hdrl", "--rounds", 2, "--seed", 3, "--train", "gamma=0.5")
    printed = fedslice.json("access", "train", "paper", "--out", tmp_path, *options, *SMALL_FLAGS)
    assert (printed["rounds"], printed["device_updates"]) == (run.rounds, run.device_updates)
    weights = (tmp_path / run.checkpoint.name / "policy.safetensors").read_bytes()
    assert weights == (run.checkpoint / "policy.safetensors").read_bytes()
    assert run.curve["round"].tolist() == [1, 2]


def test_both_doors_print_evaluate_explain_and_export_alike(cli, run, tmp_path):
    scenario = library.access_scenario("paper", overrides={"devices": 6}, slots=20)
    as_yaml = cli.run("access", "scenario", "paper", *SMALL_FLAGS).stdout
    assert yaml.safe_load(as_yaml) == scenario.model_dump(mode="json")

    chosen = (run.folder, "paper", *SMALL_FLAGS, "--seed", 2)
    figures = library.evaluate_access(run, scenario, episodes=2, seed=2, bound=True)
    printed = cli.json("access", "evaluate", *chosen, "--episodes", 2, "--bound")
    assert untimed(printed) == untimed(figures)

    decision = library.explain_access(run, scenario, device=3, slot=7, episode=1, seed=2)
    printed = cli.json("access", "explain", *chosen, "--device=3", "--slot=7", "--episode=1")
    assert printed == json.loads(json.dumps(asdict(decision) | {"sentences": decision.sentences}))

    exported = library.export_access(run, out=str(tmp_path / "a"), device=2)
    cli.run("access", "export", run.folder, "--device", 2, "--out", tmp_path / "b")
    layers = (folder / "module.safetensors" for folder in (exported, tmp_path / "b"))
    assert next(layers).read_bytes() == next(layers).read_bytes()


@pytest.mark.slow
def test_both_doors_compare_and_tune_alike(fedslice, ray_running, tmp_path):
    results = library.compare_access(
        "paper", out=tmp_path / "a", methods=["hdrl", "gac"], seeds=1, rounds=1, episodes=2, **SMALL
    )
    sizes = ("--seeds", 1, "--rounds", 1, "--episodes", 2, *SMALL_FLAGS)
    fedslice.run(
        "access", "compare", "paper", "--out", tmp_path / "b", "--methods=hdrl,gac", *sizes
    )
    assert results["method"].tolist() == ["hdrl", "hdrl", "gac", "gac"]
    written = pd.read_csv(tmp_path / "b/results.csv")
    pd.testing.assert_frame_equal(
        *(each.drop(columns="decision_ms") for each in (results, written))
    )

    spec = tmp_path / "sweep.yaml"
    spec.write_text(
        json.dumps({"set": SMALL, "rounds": 1, "search": {"lr": {"uniform": [0.01, 1]}}})
    )
    trials = library.tune_access(str(spec), out=tmp_path / "c", seed=4)
    printed = fedslice.json("access", "tune", spec, "--out", tmp_path / "d", "--seed", 4)["trials"]
    assert trials.drop(columns="trial").to_dict("records") == [
        {key: value for key, value in row.items() if key != "trial"} for row in printed
    ]


@pytest.mark.slow
def test_a_class_that_no_module_holds_is_compared(ray_running, tmp_path):
    class Mine(library.Policy):
        def act(self, observation):
            return observation.candidates.allowed[..., 1].astype(int)

    results = library.compare_access(out=tmp_path, methods=[Mine, "gac"], episodes=2, **SMALL)
    alone = library.evaluate_access(Mine, "paper", episodes=2, **SMALL)
    assert results["method"].tolist() == ["Mine", "Mine", "gac", "gac"]
    assert results["efficiency"][:2].mean() == pytest.approx(alone["efficiency"])
    assert alone["efficiency"] > 0


def test_a_trained_policy_may_be_a_result_a_path_or_a_string(run):
    forms = (run, run.folder, str(run.folder), run.checkpoint)
    found = [untimed(library.evaluate_access(each, "paper", episodes=1, **SMALL)) for each in forms]
    assert found[0]["efficiency"] > 0
    assert found == [found[0]] * len(forms)


def test_a_class_is_tuned_and_an_object_is_taken_as_it_is():
    tuned, idle, busy = (
        library.evaluate_access(policy, "paper", episodes=1, **SMALL)
        for policy in (BestOrIdle, BestOrIdle(0), BestOrIdle(1))
    )
    assert (tuned["tuned"], idle["tuned"]) == ({"joins": 1}, {})
    assert tuned["efficiency"] == busy["efficiency"] > idle["efficiency"] == 0


def test_the_environment_takes_plain_and_dotted_keys():
    env = library.parallel_env("paper", devices=7, overrides={"handoff_cost.both": 9})
    assert len(env.reset(seed=0)[0]) == 7
    assert env.simulator.scenario.handoff_cost.both == 9


def test_results_show_their_figures_and_keep_names_as_text(run, tmp_path):
    figures = library.evaluate_access("gac", "paper", episodes=1, **SMALL)
    for shown in (repr(figures), figures._repr_html_()):
        assert f"{figures['efficiency']:.4g}" in shown
    assert "<b>run" in repr(run)
    assert "&lt;b&gt;run" in run._repr_html_()

    copy = shutil.copytree(run.folder, tmp_path / "copy") / run.checkpoint.name
    gone = library.AccessRun(**asdict(run) | {"checkpoint": copy})
    shutil.rmtree(gone.folder)
    assert "removed" in repr(gone)


def test_a_path_may_start_at_the_home_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.yaml").write_text("{preset: paper, devices: 3, slots: 2}")
    library.evaluate_access("gac", "~/mine.yaml", episodes=1, trace="~/trace.parquet")
    assert len(pd.read_parquet(tmp_path / "trace.parquet")) == 3 * 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: library.train_access(out="x", rounds=0), "`rounds` must be a whole number"),
        (lambda: library.train_access(out="x", rounds=2.5), "`rounds` .* got 2.5"),
        (lambda: library.train_access(out="x", seed=-1), "`seed` must be"),
        (lambda: library.train_access(out=None), "`out` must be a path"),
        (lambda: library.train_access(out="x", round=3), "round: unknown key"),
        (lambda: library.train_access(out="x", hyperparameters="lr=1"), "`hyperparameters` must"),
        (lambda: library.evaluate_access("gac", "paper", episodes=0), "`episodes` must be"),
        (lambda: library.evaluate_access(len, "paper"), "`policy` must be"),
        (lambda: library.evaluate_access(dict, "paper"), "not a subclass"),
        (lambda: library.evaluate_access("paper", BestOrIdle), "`scenario` must be"),
        (lambda: library.explain_access("gac", "paper", device=0.5, slot=1), "`device` must be"),
        (lambda: library.compare_access(out="x", methods=[]), "methods"),
        (lambda: library.compare_access(out="x", methods=[len]), "`methods` takes"),
        (lambda: library.compare_access(out="x", devices=0), "devices"),
        (lambda: library.tune_access("none.yaml", out="x"), "cannot read none.yaml"),
    ],
)
def test_a_mistake_names_its_argument_and_writes_nothing(call, message, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(UserError, match=message):
        call()
    assert list(tmp_path.iterdir()) == []
