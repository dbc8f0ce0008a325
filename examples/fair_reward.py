"""Your own reward: a bonus for being served, which grows while a device has gone without.

fedslice access compare paper --devices 100 --out runs/fair \
    --methods 'fdrl,fair=fdrl+reward=fair_reward:Fair(bonus=4)'
"""

from dataclasses import dataclass

import fedslice


@dataclass
class Fair(fedslice.Reward):
    bonus: float = 2
    missed = 0.0  # a moving share of slots. Each batch of episodes gets a new object

    def __call__(self, seen, outcome):
        reward = outcome.reward + self.bonus * self.missed * outcome.served
        self.missed = 0.9 * self.missed + 0.1 * ~outcome.served
        return reward
