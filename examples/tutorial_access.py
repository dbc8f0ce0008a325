"""A first tour of access control: train, evaluate, explain, and try a rule of your own.

    python examples/tutorial_access.py

In each time slot, every device picks a pair: a network slice and a base station. The sizes here are
small, so that the tour takes about a minute. It writes to runs/tutorial-access.
"""

import numpy as np

import fedslice
from fedslice.common.arrays import IntArray

# A scenario describes the network. Start from a preset, and change any key.
scenario = fedslice.access_scenario("paper", devices=20, slots=50)

# Each device trains a small network of its own, and they are averaged after every round.
run = fedslice.train_access(scenario, rounds=10, out="runs/tutorial-access", force=True)
print(run, end="\n\n")


# A policy of your own needs one method. It acts for all devices in several worlds at once.
class LeastBandwidth(fedslice.Policy):
    """Each device asks for the allowed pair on which it needs the least bandwidth."""

    def act(self, observation: fedslice.Observation) -> IntArray:
        pairs = observation.candidates  # arrays of shape (worlds, devices, candidates)
        need_mhz = np.where(pairs.allowed, pairs.need_mhz, np.inf)
        need_mhz[..., 0] = np.inf  # candidate 0 is to go unserved, which needs nothing
        return np.asarray(need_mhz.argmin(axis=-1))


# Every policy meets the same test episodes. `a3` is the handover rule of today's networks.
for name, policy in (("fdrl", run), ("a3", "a3"), ("mine", LeastBandwidth())):
    result = fedslice.evaluate_access(policy, scenario, episodes=4)
    print(f"{name}: reward {result['reward']:.1f}, {result['served_share']:.0%} served")

# Ask why a device chose as it did.
decision = fedslice.explain_access(run, scenario, device=3, slot=20)
print("", *decision.sentences, sep="\n")

# To bring your own learner, take the scenario as a PettingZoo environment.
env = fedslice.parallel_env(scenario)
observations, infos = env.reset(seed=0)
actions = {
    agent: env.action_space(agent).sample(seen["action_mask"])
    for agent, seen in observations.items()
}
observations, rewards, terminated, truncated, infos = env.step(actions)
print(f"\nOne slot of random choices earned {sum(rewards.values()):.1f}.")
