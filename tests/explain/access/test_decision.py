import itertools
import re

import numpy as np
import pytest
import torch

from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.explain.access.decision import explain_decision, feature_contributions
from fedslice.policies.catalogue import open_policy
from fedslice.policies.evaluation import play


def test_a_linear_value_is_shared_out_by_its_terms():
    network, rng = torch.nn.Linear(12, 1), np.random.default_rng(0)
    chosen, rival = rng.random((2, 12), dtype=np.float32)
    expected = network.weight.detach().numpy()[0] * (chosen - rival)
    np.testing.assert_allclose(feature_contributions(network, chosen, rival), expected, atol=1e-6)


def test_every_device_in_a_crowded_slot_is_explained_truly(trained_run):
    outage = {"stations": [1], "start_slot": 9, "end_slot": 12}
    simulator = Simulator(load_scenario("paper", {"devices": 120, "outages": [outage]}))
    policy = open_policy(trained_run, simulator).policy
    (step,) = itertools.islice(play(policy, simulator, episodes_for(Purpose.TEST, 1)), 9, 10)
    options, after = step.seen.candidates, simulator.observation.attachment
    causes = set()
    for device in range(120):
        decision = explain_decision(policy, step, device)
        chosen = decision.chosen
        assert (chosen.slice, chosen.station) == (
            step.outcome.slice[0, device],
            step.outcome.station[0, device],
        )
        for contrast in decision.contrasts:
            assert sum(contrast.shapley.values()) == pytest.approx(
                chosen.value - contrast.pair.value, abs=1e-4
            )
        for obstacle in decision.obstacles:
            causes.add(obstacle.capacity or obstacle.reason)
            j, k = obstacle.pair.slice, obstacle.pair.station
            at = (
                0,
                device,
                np.argmax((options.slice[0, device] == j) & (options.station[0, device] == k)),
            )
            if obstacle.pair.value is not None:
                assert (obstacle.capacity == "bandwidth") == (
                    options.need_mhz[at] > after.free_mhz[0, j, k]
                )
            if obstacle.capacity == "core":
                assert options.need_mbps[at] > after.free_mbps[0, j]
    assert causes >= {"bandwidth", "core", "the station was down"}


def test_a_handoff_that_costs_more_than_it_gains_is_said_so_first(trained_run):
    simulator = Simulator(load_scenario("costly-handoff"))
    policy = open_policy(trained_run, simulator).policy
    (step,) = itertools.islice(play(policy, simulator, episodes_for(Purpose.TEST, 1)), 20, 21)
    unserved = [explain_decision(policy, step, d) for d in np.flatnonzero(~step.outcome.served[0])]
    decision = next(each for each in unserved if each.reason.kind == "handoff_not_worth")
    first, figures, *_, valuation = decision.sentences
    assert first.endswith("went unserved: the handoff costs more than it gains.")
    cost, gain = map(float, re.search(r"cost (\S+) and gain (\S+)", figures).groups())
    assert cost in (2, 6, 8)
    assert gain < cost
    assert f"Against {decision.reason.pair}: gain less handoff cost" in valuation


def test_under_the_papers_state_no_feature_is_named_that_the_policy_never_sees(trained_run):
    simulator = Simulator(load_scenario("paper", {"observation": "paper"}))
    policy = open_policy(trained_run, simulator).policy
    policy.observes = "paper"
    (step,) = itertools.islice(play(policy, simulator, episodes_for(Purpose.TEST, 1)), 5, 6)
    decisions = [explain_decision(policy, step, device) for device in range(50)]
    named = {name for each in decisions for contrast in each.contrasts for name in contrast.shapley}
    assert named == {
        "size of the pool",
        "free bandwidth in the pool",
        "handoff cost",
        "is unserved",
    }
    assert not any(re.search(r"\bgain", " ".join(each.sentences)) for each in decisions)
