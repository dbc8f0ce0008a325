"""How soon is a device that has just joined any good, in a federation and alone?

    python examples/newcomers.py [SCENARIO [ROUNDS]]

A tenth of the devices are new. In a federation they download the model of their service and the
map, which the others have trained. Alone, every device learns from its own driving.
"""

import sys
import tempfile
from functools import partial

import numpy as np

import fedslice
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.policies.catalogue import open_policy
from fedslice.policies.evaluation import play

EPISODES = episodes_for(Purpose.TEST, 16)
SLOTS_PER_ROUND = 100  # 50 in each of two worlds


def main(source: str = "streets", all_rounds: int = 30) -> None:
    scenario = fedslice.access_scenario(source)
    simulator, veterans = Simulator(scenario), scenario.devices * 9 // 10

    def report(case: str, rounds: int, run: fedslice.AccessRun) -> None:
        steps = play(open_policy(run, simulator).policy, simulator, EPISODES)
        reward = np.mean([step.outcome.reward[:, veterans:] for step in steps])
        minutes = rounds * SLOTS_PER_ROUND * scenario.slot_s / 60
        print(f"{case}, after {minutes:.0f} min of its own: {reward:.3f} for a device and slot")

    with tempfile.TemporaryDirectory() as folder:
        train = partial(fedslice.train_access, scenario, rounds=all_rounds)
        report("federated", 0, train(devices=veterans, out=f"{folder}/others"))
        report("federated", all_rounds, train(out=f"{folder}/all"))
        for rounds in sorted({1, max(all_rounds // 5, 1), all_rounds}):
            # The map takes in the readings of every round, so that each point has all of them.
            settings = {"share": False, "map_every_slots": 50}
            alone = train(
                hyperparameters=settings, rounds=rounds, out=f"{folder}/alone", resume=True
            )
            report("alone", rounds, alone)


if __name__ == "__main__":
    main(*sys.argv[1:2], *map(int, sys.argv[2:]))
