import collections

import numpy as np
import pytest
import torch

import fedslice
from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.envs.turns import take_turns
from fedslice.policies.ppo.networks import turn_log_probabilities
from fedslice.policies.ppo.trainer import generalised_advantages

CHURN = {"devices": 8, "slots": 12, "traffic": {"arriving_share": 0.5, "leaving_share": 0.5}}


def test_the_probabilities_are_those_with_which_a_device_acts():
    worlds, rng = 4000, np.random.default_rng(0)
    simulator = Simulator(load_scenario("paper", {"devices": 1, "mobility.speed_mps": [0, 0]}))
    seen = simulator.reset(episodes_for(Purpose.TEST, 1) * worlds)
    simulator.step(np.full((worlds, 1), np.flatnonzero(seen.candidates.allowed[0, 0])[1]))
    options = (seen := simulator.observation).candidates
    logits = np.where(options.allowed, rng.normal(size=options.allowed.shape[-1]), -1e4)
    actions, offered = take_turns(seen, *(logits + rng.gumbel(size=(2, *logits.shape))))
    arrays = (logits, options.is_last, offered, actions)
    chances = turn_log_probabilities(*map(torch.from_numpy, arrays))[0].exp()[:, 0].tolist()
    paths = list(zip(offered.any(axis=-1)[:, 0].tolist(), actions[:, 0].tolist(), strict=True))
    counts, chance_of = collections.Counter(paths), dict(zip(paths, chances, strict=True))
    assert {moved_on for moved_on, _ in counts} == {False, True}
    for path, count in counts.items():
        assert count / worlds == pytest.approx(chance_of[path], abs=0.025)


def test_advantages_stop_at_an_episodes_end():
    found = generalised_advantages(torch.tensor([1.0, 2, 4, 8]), [False, True, False, False], 0.5)
    assert found.tolist() == [2, 2, 8, 8]


def test_a_resumed_run_ends_as_an_unbroken_one_and_seeds_differ(tmp_path):
    def weights(name, *stages, seed=0):
        for rounds in stages:
            run = fedslice.train_access(
                out=tmp_path / name,
                method="ppo",
                rounds=rounds,
                resume=rounds != stages[0],
                seed=seed,
                hyperparameters={"slots_per_round": 8, "minibatches": 2},
                **CHURN,
            )
        assert run.curve["round"].tolist() == [1, 2, 3]
        return (run.checkpoint / "policy.safetensors").read_bytes()

    assert weights("whole", 3) == weights("parts", 1, 2, 3) != weights("other", 3, seed=1)
    with pytest.raises(fedslice.UserError, match="no Q-networks"):
        fedslice.export_access(tmp_path / "whole", out=tmp_path / "q", device=0)


def test_it_learns_to_look_past_a_costly_handoff(tmp_path):
    class Untrained(fedslice.Policy):
        def act(self, seen):
            return fedslice.choose_in_turn(seen, seen.candidates.immediate_value())

    run = fedslice.train_access("costly-handoff", out=tmp_path, method="ppo", rounds=8, devices=20)
    before, after = (
        fedslice.evaluate_access(policy, "costly-handoff", episodes=4, devices=30)
        for policy in (Untrained(), run)
    )
    assert (after.per_episode["reward"] > before.per_episode["reward"]).all()
    assert after["protocol"] == "in turn"
    assert after.per_device["throughput_mbps"].sum() / 4 == pytest.approx(after["throughput_mbps"])
