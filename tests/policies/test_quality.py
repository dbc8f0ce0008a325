"""How well the default settings do, on episodes that nothing was trained or tuned on."""

import dataclasses

import pytest

from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.policies.assessment import evaluate_policy
from fedslice.policies.catalogue import policy_class
from fedslice.policies.checkpoints import find_policy_folder
from fedslice.policies.ddqn.stored import StoredPolicy
from fedslice.policies.evaluation import evaluate
from fedslice.policies.runs import plan_run
from fedslice.policies.training import train
from fedslice.scripts.cli.demo import TUNED_RULES


@pytest.fixture
def trained(ray_running, tmp_path_factory):
    def run(scenario, method="fdrl"):
        out = tmp_path_factory.mktemp(method)
        train(plan_run(scenario, {"method": method}), out)
        return out

    return run


def scores(scenario, *policies, metric="efficiency", **options):
    return [evaluate_policy(policy, scenario, **options).as_json()[metric] for policy in policies]


def test_fdrl_beats_the_baselines_and_nears_the_bound(trained_run):
    paper = load_scenario("paper")
    fdrl, greedy, a3, gac = scores(paper, trained_run, "greedy", "a3", "gac")
    assert fdrl > max(0.999 * greedy, 1.03 * a3, 1.14 * gac)
    assert scores(paper, trained_run, metric="bound_share", bound=True)[0] > 0.965


def test_the_networks_learn_when_a_costly_handoff_pays(trained):
    scenario = load_scenario("costly-handoff")
    stored = StoredPolicy.load(find_policy_folder(trained(scenario)))
    silent = {name: tensor * (not name.endswith(".1")) for name, tensor in stored.weights.items()}
    learned, unlearned = (
        evaluate(
            each.for_scenario(scenario), Simulator(scenario), episodes_for(Purpose.TEST, 16)
        ).means()["efficiency"]
        for each in (stored, dataclasses.replace(stored, weights=silent))
    )
    print(f"\nefficiency {learned:.1f}, and {unlearned:.1f} with the output set to zero")
    assert learned > 1.1 * unlearned


@pytest.mark.slow
def test_shapley_prices_pay_under_load(trained):
    scenario = load_scenario("paper", {"devices": 100})
    priced, unpriced, a3 = scores(
        scenario, trained(scenario, "fdrl-priced"), trained(scenario, "hdrl"), "a3"
    )
    assert priced > 1.05 * max(unpriced, a3)


@pytest.mark.slow
def test_the_served_objective_serves_most(trained):
    scenario = load_scenario("paper", {"objective": "served"})
    fdrl, greedy, a3, gac = scores(
        scenario, trained(scenario), "greedy", "a3", "gac", metric="served_share"
    )
    assert fdrl > max(a3, gac, greedy - 0.002)


@pytest.mark.slow
@pytest.mark.parametrize(("devices", "layout_seed"), [(20, 1), (100, 2)])
def test_a_policy_carries_over_to_other_layouts_and_loads(
    trained_run, trained, devices, layout_seed
):
    scenario = load_scenario(
        "paper", {"devices": devices, "sites": {"layout": "random", "seed": layout_seed}}
    )
    carried, native = scores(scenario, trained_run, trained(scenario))
    assert carried > 0.99 * native


@pytest.fixture(scope="module")
def rules_on_streets():
    streets = load_scenario("streets")
    return {
        name: evaluate_policy(name, streets, 8).as_json() for name in ("greedy-map", "greedy", "a3")
    }


@pytest.mark.slow
def test_on_streets_fdrl_leads_the_tuned_rules_with_half_of_a3s_failures(trained, rules_on_streets):
    streets = load_scenario("streets")
    fdrl = evaluate_policy(trained(streets), streets, 8).as_json()
    with_map, greedy, a3 = rules_on_streets.values()
    assert fdrl["reward"] > max(with_map["reward"], 1.08 * greedy["reward"], 1.1 * a3["reward"])
    assert fdrl["served_share"] > greedy["served_share"]
    assert fdrl["handovers_per_km"] < a3["handovers_per_km"]
    for failures in ("handover_failures", "link_failures"):
        assert fdrl[failures] < a3[failures] / 2


@pytest.mark.slow
def test_the_demos_rules_are_as_good_as_tuning_makes_them(rules_on_streets):
    for name, tuned in rules_on_streets.items():
        rule = policy_class(name)(**TUNED_RULES[name])
        (reward,) = scores(load_scenario("streets"), rule, metric="reward", episodes=8)
        assert reward > 0.995 * tuned["reward"]
