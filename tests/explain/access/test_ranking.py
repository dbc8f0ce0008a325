"""What a comparison shows of its methods: in the console's ranking, and in the terminal."""

import re

import pandas as pd
import pytest

from fedslice.envs.loading import load_scenario
from fedslice.explain.access.labels import method_colours
from fedslice.explain.console.comparison_pages import _compare
from fedslice.policies.experiments.comparison import DEFAULT_METHODS, Comparison, Plan
from fedslice.scripts.cli.experiments import _print_point


@pytest.fixture
def results():
    """`lucky` has the higher mean, 16 against 10, and the lower interquartile mean."""
    rewards = {"lucky": [8] * 7 + [72], "steady": [10] * 8}
    rows = [(name, n, each) for name, own in rewards.items() for n, each in enumerate(own)]
    figures = {"efficiency": 1, "bytes_sent": 2500, "link_failures": 0.5, "handover_failures": 1}
    table = pd.DataFrame(rows, columns=["method", "episode", "reward"])
    return table.assign(devices=5, seed=0, **figures)


def test_the_ranking_and_its_leads_agree(results):
    plan = Plan(scenario=load_scenario("paper"), methods=("lucky", "steady"), devices=(5,))
    shown = _compare(Comparison(plan, results, pd.DataFrame()), "reward", "Reward", 5, "lucky")
    assert {name: each["mean"] for name, each in shown["scores"].items()} == {
        "lucky": 16,
        "steady": 10,
    }
    assert shown["methods"][0] == "lucky"
    assert shown["leads"]["steady"][0] == pytest.approx(60)


def test_the_terminal_gives_the_reward_the_lead_and_the_costs(results, capsys):
    _print_point("here", results)
    printed = capsys.readouterr().out
    assert re.search(r"lucky +│ +16\.0", printed)
    assert re.search(r"steady +│ +\+60\.00 \(-20\.00 to \S+\) +│ +1\.50 │ +2\.5", printed)


def test_no_two_methods_share_a_colour():
    methods = [*(f"fdrl+gamma=0.{n}" for n in range(7)), *DEFAULT_METHODS]
    colours = method_colours(methods)
    assert len(set(colours.values())) == len(methods)
    assert colours["a3"] == method_colours(["a3"])["a3"]
