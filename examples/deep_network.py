"""Your own Q-network: a plain torch module, which fedslice copies for every device.

fedslice access compare paper --devices 50 --out runs/deep \
    --methods 'fdrl,deep=fdrl+network=deep_network:Deep(depth=3)'
"""

from dataclasses import dataclass

from torch import nn

import fedslice


@dataclass
class Deep(fedslice.QNetwork):
    depth: int = 2

    def layers(self, inputs, hidden_units):
        layers = [nn.Linear(inputs, hidden_units), nn.ReLU()]
        for _ in range(self.depth - 1):
            layers += [nn.Linear(hidden_units, hidden_units), nn.ReLU()]
        last = nn.Linear(hidden_units, 1)
        nn.init.zeros_(last.weight)  # so that Q starts as the slot's known gain
        return nn.Sequential(*layers, last)
