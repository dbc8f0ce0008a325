"""Comparisons of users' own parts, over any key, and what they write for a paper."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import fedslice as library
from fedslice import UserError
from fedslice.envs.loading import load_scenario
from fedslice.explain.access.latex import escaped
from fedslice.policies.baselines.a3 import EventA3
from fedslice.policies.experiments.comparison import Over, Plan, load_comparison, trial_counts
from fedslice.policies.experiments.trials import carry_out, prepare_jobs
from fedslice.policies.specs import parse_method, split_outside_brackets
from fedslice.scripts.workflows.access.choices import chosen_methods

EXAMPLES = Path(__file__).parents[2] / "examples"
SMALL = {"devices": 12, "slots": 20}
BRIEF = {"seeds": 1, "rounds": 2, "episodes": 2}


def example(name):
    """Load it as a notebook's cell is, with no module that a worker could import."""
    path = EXAMPLES / f"{name}.py"
    assert len(path.read_text().splitlines()) < 40
    return runpy.run_path(str(path), run_name="__main__")


@pytest.mark.slow
def test_the_examples_give_the_same_on_workers_as_here_and_not_the_defaults(ray_running, tmp_path):
    fading = example("fading_channel")["Rician"](k_factor=1)
    changes = {
        "default": {},
        "similar": {"aggregation": example("similar_aggregation")["Similar"](0.1)},
        "deep": {"network": example("deep_network")["Deep"](depth=3)},
        "fair": {"reward": example("fair_reward")["Fair"](bonus=20)},
    }
    crowd = SMALL | {"devices": 60}
    results = library.compare_access(
        out=tmp_path / "c",
        methods={label: {"method": "fdrl", **own} for label, own in changes.items()},
        over={"radio.channel": [None, fading]},
        **BRIEF,
        **crowd,
    )
    found = results.groupby(["radio.channel", "method"])["efficiency"].mean()
    assert found.nunique() == 8

    faded = results["radio.channel"].iloc[-1]
    for label, own in changes.items():
        keys = crowd | {"radio.channel": fading, "reward": own.pop("reward", "own")}
        run = library.train_access(
            out=tmp_path / label, rounds=2, hyperparameters=own, overrides=keys
        )
        here = library.evaluate_access(run, "paper", episodes=2, overrides=keys)
        assert here["efficiency"] == pytest.approx(found[faded, label], rel=1e-12)
    assert faded.endswith(":Rician(k_factor=1)")


SCRIPT = """
import fedslice
from deep_network import Deep

class Demand(fedslice.Features):
    names = ("demand",)

    def extra(self, seen):
        return seen.candidates.need_mbps[..., None] / 10

if __name__ == "__main__":
    keys = {"scenario": "streets", "devices": 6, "slots": 10}
    settings = {"network": Deep(), "slots_per_round": 10, "participation": 0.5, "staleness": 1}
    for out, stages in (("whole", [3]), ("parts", [1, 3])):
        for rounds in stages:
            run = fedslice.train_access(out=out, rounds=rounds, resume=True,
                hyperparameters=settings, observation=Demand(), **keys)
    fedslice.train_access(out="remote", rounds=1, runners=1,
        hyperparameters=settings, observation=Demand(), **keys)
    print(fedslice.evaluate_access(run, episodes=1, **keys)["efficiency"])
"""


@pytest.mark.slow
def test_a_scripts_parts_reach_remote_runners_and_later_commands(fedslice, tmp_path):
    shutil.copy(EXAMPLES / "deep_network.py", tmp_path)
    (tmp_path / "mine.py").write_text(SCRIPT)
    printed = subprocess.check_output([sys.executable, "mine.py"], cwd=tmp_path, text=True)
    whole, parts = (
        next(tmp_path.glob(f"{out}/*30/policy.safetensors")) for out in ("whole", "parts")
    )
    assert whole.read_bytes() == parts.read_bytes()
    chosen = ("parts", "streets", "--set", "devices=6", "--set", "slots=10")
    figures = fedslice.json("access", "evaluate", *chosen, "--episodes=1", cwd=tmp_path)
    assert figures["efficiency"] == float(printed)
    explained = fedslice.json("access", "explain", *chosen, "--device=1", "--slot=4", cwd=tmp_path)
    assert "demand" in explained["contrasts"][0]["shapley"]


@pytest.fixture(scope="module")
def compared(ray_running, tmp_path_factory):
    folder = tmp_path_factory.mktemp("compared")
    run = library.train_access(out=folder / "a+b=c", method="ppo", rounds=1, **SMALL)
    methods = {"=R&D_$1": "ppo+epochs=1", "007": run, "lazy": "a3+hysteresis_db=6"}
    how = {"out": folder / "c", "over": "handoff_cost.both=9,2.5", **BRIEF, **SMALL}
    library.compare_access(methods=methods, **how)
    return run, how


def test_labels_runs_and_fixed_rules_are_compared_over_a_key(compared):
    run, how = compared
    comparison = load_comparison(how["out"], with_devices=True)
    results, at = comparison.results, SMALL | {"handoff_cost.both": 9}
    assert comparison.plan.points == sorted(set(results["handoff_cost.both"])) == [2.5, 9]
    assert set(results["protocol"]) == {"in turn"}
    costly = results[results["handoff_cost.both"] == 9].groupby("method", sort=False)
    assert list(costly.groups) == ["=R&D_$1", "007", "lazy"]
    alone = library.evaluate_access(run, "paper", episodes=2, overrides=at)
    assert costly["efficiency"].mean()["007"] == pytest.approx(alone["efficiency"])
    tuned = library.evaluate_access("a3+hysteresis_db=6", "paper", episodes=1, overrides=at)[
        "tuned"
    ]
    assert tuned.keys() == EventA3.grid.keys() - {"hysteresis_db"}
    lazy = library.evaluate_access(
        EventA3(hysteresis_db=6, **tuned), "paper", episodes=2, overrides=at
    )
    assert costly["efficiency"].mean()["lazy"] == pytest.approx(lazy["efficiency"])
    by_device = comparison.devices.groupby(["method", "handoff_cost.both"])["throughput_mbps"].sum()
    assert by_device["007", 9] / 2 == pytest.approx(alone["throughput_mbps"], rel=1e-4)


def test_figures_and_tables_are_ready_for_a_paper(compared):
    out = compared[1]["out"]
    figures = {path.stem: path.read_bytes() for path in out.glob("figures/*.pdf")}
    assert {"cdf-throughput", "figure8-efficiency", "learning-curve"} <= figures.keys()
    for content in figures.values():
        assert b"/Type3" not in content
        assert b"/FontFile2" in content
        assert b"/MediaBox [ 0 0 252 " in content  # 3.5 inches
    scores = load_comparison(out).results.query("method == '007' and `handoff_cost.both` == 9")
    assert (
        f"${scores['efficiency'].mean():.1f}$ \\\\" in (out / "tables/efficiency.tex").read_text()
    )
    assert r"=R\&D\_\$1 & in turn & $" in (out / "tables/summary.tex").read_text()
    assert escaped("[a\\b^]") == r"{[}a\textbackslash{}b\textasciicircum{}]"


def test_a_resume_takes_added_methods_and_refuses_changed_ones(compared, trials_here, tmp_path):
    how = compared[1] | {"out": shutil.copytree(compared[1]["out"], tmp_path / "c"), "resume": True}
    before = load_comparison(how["out"]).results
    with pytest.raises(UserError, match="its lazy is not what it was"):
        library.compare_access(methods="lazy=a3+hysteresis_db=1", **how)
    after = library.compare_access(methods=[EventA3(hysteresis_db=1)], **how)
    assert after["method"].unique().tolist() == ["=R&D_$1", "007", "lazy", "EventA3"]
    kept = after[after["method"] != "EventA3"].reset_index(drop=True)
    pd.testing.assert_frame_equal(kept, before)  # with the very same timings
    assert trial_counts(how["out"]) == (10, 10)

    table = how["out"] / "results.csv"
    table.write_text("".join(table.read_text().splitlines(keepends=True)[:-1]))
    with pytest.raises(UserError, match="unfinished or damaged"):
        load_comparison(how["out"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"over": "radio.powr=1,2"}, "`over`: .*radio.powr: unknown key"),
        ({"over": "slots=5,5"}, "`over` names one of them twice"),
        ({"over": "slots"}, "`over` takes one key"),
        ({"over": "slots=5,6", "devices": [5, 6]}, "single number of `devices`"),
        ({"over": "reward=own,shared", "methods": "dac+reward=own"}, "which `over` varies"),
        ({"methods": "a3+histeresis=1"}, "unexpected keyword argument 'histeresis'"),
        ({"methods": "a b=gac,a_b=a3"}, "would share"),
        ({"methods": "bound=gac"}, "give it a label"),
        ({"methods": "fdrl+aggregation=nowhere:Mine"}, "cannot import nowhere:Mine"),
        ({"methods": "ppo+sealed=true"}, "sealed: unknown key"),
        ({"methods": "ppo,greedy", "hyperparameters": {"gama": 0.5}}, "gama: unknown key"),
        ({"methods": "ppo", "hyperparameters": {"participation": 0.1}}, "participation: unknown"),
        ({"hyperparameters": {"gamma": 0.5}}, "gamma: unknown key for each"),
        ({"methods": "pip.__main__.x:Mine"}, "is a program"),
    ],
)
def test_a_mistake_is_refused_before_any_work(arguments, message, tmp_path):
    with pytest.raises(UserError, match=message):
        library.compare_access(out=tmp_path / "c", **{"methods": "gac"} | arguments)
    assert list(tmp_path.iterdir()) == []


def runs_of(**fields):
    plan = Plan(scenario=load_scenario("paper"), devices=(5,), seeds=1, **fields)
    plan.check_settings()
    return [plan.run_of(trial)[0] for trial in plan.trials() if plan.learns(trial.method)]


def test_the_swept_value_wins_over_the_papers_preset():
    runs = runs_of(methods=("dac+paper",), over=Over(key="reward", values=("own", "shared")))
    assert [run.scenario.reward for run in runs] == ["own", "shared"]
    assert {run.scenario.observation for run in runs} == {"paper"}


def test_a_setting_goes_to_each_learner_that_has_it():
    settings = {"epochs": 7, "participation": 0.5, "gamma": 0.25}
    ppo, fdrl = (run.hyperparameters for run in runs_of(methods=("ppo", "fdrl"), settings=settings))
    assert (ppo.epochs, fdrl.participation, ppo.gamma, fdrl.gamma) == (7, 0.5, 0.25, 0.25)


def test_a_swept_key_overwrites_no_column(trials_here, tmp_path):
    how = {"over": "slots=5,6", "hyperparameters": {"slots_per_round": 4}, "devices": 4}
    library.compare_access(out=tmp_path, methods="ppo", **how, **BRIEF)
    curves = load_comparison(tmp_path).curves
    assert curves["scenario.slots"].tolist() == [5, 5, 5, 6, 6, 6]
    assert curves["slots"].tolist() == [0, 4, 8, 0, 4, 8]


def test_a_resume_without_methods_refuses_a_run_that_was_trained_anew(trials_here, tmp_path):
    run = {"out": tmp_path / "run", "method": "ppo", "rounds": 1, **SMALL}
    how = {"out": tmp_path / "c", "devices": [4, 5], "slots": 5, **BRIEF}
    library.train_access(**run)
    library.compare_access(methods={"mine": run["out"]}, **how)
    library.train_access(**run, seed=1, force=True)
    (tmp_path / "c/trials/mine-4-from0/results.csv").unlink()
    with pytest.raises(UserError, match="its mine is not what it was"):
        library.compare_access(resume=True, **how)


def test_a_trial_refuses_a_run_that_was_trained_further_since_the_plan(tmp_path):
    run = {"out": tmp_path / "run", "method": "ppo", "resume": True, **SMALL}
    library.train_access(**run, rounds=1)
    chosen = chosen_methods({"mine": run["out"]})
    named = {key: getattr(chosen, key) for key in ("methods", "definitions", "trained")}
    plan = Plan(scenario=load_scenario("paper", SMALL), devices=(4,), episodes=1, **named)
    (job,) = prepare_jobs(plan, {}, plan.trials()[:1])
    assert "results.csv" in carry_out(job)
    library.train_access(**run, rounds=2)
    with pytest.raises(UserError, match="trained anew or further since the comparison began"):
        carry_out(job)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: [1, n],
        lambda n: {"a": {n}},
        np.float32,
        lambda n: np.arange(5000) == 2000 + n,
        lambda n: pd.DataFrame({"a": [n]}),
        lambda n: lambda: n,
        np.random.default_rng,
    ],
)
def test_policies_are_described_alike_only_if_their_arguments_are(make):
    def described(n):
        policy = EventA3()
        policy.table = make(n)
        return chosen_methods([policy]).definitions

    assert described(1) == described(1) != described(2)


def test_brackets_quotes_and_exponents_hold_their_commas_and_plus_signs():
    first, second = split_outside_brackets(
        "fdrl+network=m:N(a=[1, 2], b='x)+,')+lr=1e+0, m:P(x=2)", ","
    )
    assert parse_method(first)[:2] == ("fdrl", {"network": "m:N(a=[1, 2], b='x)+,')", "lr": 1})
    assert parse_method(second)[:2] == ("m:P", {"x": 2})


@pytest.mark.slow
def test_a_sweep_searches_scenario_keys_and_ranks_by_the_mean_over_seeds(ray_running, tmp_path):
    (tmp_path / "s.yaml").write_text(
        "{set: {devices: 4, slots: 5}, train: {slots_per_round: 5}, rounds: 1, search:"
        " {seed: {grid: [1, 2]}, served_bonus: {grid: [0, 100]},"
        " radio.power_dbm: {uniform: [30, 50]}}}"
    )
    table = library.tune_access(tmp_path / "s.yaml", out=tmp_path / "sweep")
    assert table["served_bonus"].tolist() == [100, 100, 0, 0]
    assert (table["reward"] > 100).tolist() == [True, True, False, False]
    assert table["radio.power_dbm"].nunique() == 1
    assert set(table["seed"][:2]) == {1, 2}
    np.testing.assert_allclose(table["mean_over_seeds"][:2], table["reward"][:2].mean())
    assert table["reward"][2] != table["reward"][3]


@pytest.mark.slow
def test_the_blocks_of_the_page_on_extending_run(ray_running, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page, variables = (
        (EXAMPLES.parent / "docs/extending.md").read_text("utf-8"),
        {"__name__": "__main__"},
    )
    for block in re.findall(r"^```python\n(.*?)^```", page, re.S | re.M):
        exec(block, variables)
    assert variables["run"].curve["weight_bytes"].iloc[-1] > 0
    assert np.isfinite(variables["model"].errors.r2)
