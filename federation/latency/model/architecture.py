"""The shapes of network that can be trained."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedslice.federation.latency.model.encoding import InputEncoding, TargetScale
from fedslice.federation.latency.model.histograms import Histogram
from fedslice.federation.latency.model.network import QuantileNetwork
from fedslice.federation.latency.model.regressor import Regressor

QUANTILES = (0.05, 0.5, 0.95)
# Where a quantile has strayed close to the median, a few huge scores would widen every interval.
_MIN_SIDE = 0.3


@dataclass(frozen=True)
class Architecture:
    hidden: tuple[int, ...]
    quantiles: tuple[float, ...]
    ramps: int

    def untrained(
        self,
        features: Sequence[Histogram],
        target: Histogram,
        seed: int,
        directions: Sequence[int] | None = None,
    ) -> Regressor:
        """Return a regressor with fresh weights.

        With `directions`, the prediction rises (1) or falls (-1) with each feature.
        """
        encoding = InputEncoding.fit(features, self.ramps, directions)
        network = QuantileNetwork(
            len(encoding.feature), self.hidden, self.quantiles, bool(directions)
        )
        weights = network.initial_weights(np.random.default_rng(seed))
        return Regressor(encoding, TargetScale.fit(target), network, weights, min_side=_MIN_SIDE)


NETWORKS = {
    "quantile": Architecture(hidden=(64, 64, 64), quantiles=QUANTILES, ramps=64),
    "paper": Architecture(hidden=(20, 20, 20, 20), quantiles=(0.5,), ramps=0),
}
SIZING_ARCHITECTURE = Architecture(hidden=(48, 48), quantiles=QUANTILES, ramps=24)
#: Smaller, since every weight gets its own noise.
PRIVATE_NETWORK = Architecture(hidden=(32, 32), quantiles=QUANTILES, ramps=16)
