"""Your own channel: Rician block fading on top of the scenario's path loss and shadowing.

fedslice access compare paper --methods fdrl,a3 --out runs/fading \
    --over 'radio.channel=null,fading_channel:Rician(k_factor=4)'
"""

from dataclasses import dataclass

import numpy as np

import fedslice


@dataclass
class Rician(fedslice.Channel):
    k_factor: float = 4  # direct power over scattered power; 0 is Rayleigh fading

    def start(self, draws):
        mean_loss_db = self.built_in.start(draws)
        own = draws.apart()  # so that devices move and ask just as they do without fading
        links = (self.scenario.devices, len(self.layout.stations_m))

        def loss_db(position_m, moved_m):
            scattered = (own.normal(*links) + 1j * own.normal(*links)) / np.sqrt(2)
            power = np.abs(np.sqrt(self.k_factor) + scattered) ** 2 / (self.k_factor + 1)
            return mean_loss_db(position_m, moved_m) - 10 * np.log10(power + 1e-9)

        return loss_db
