"""What a policy is shown."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.envs.candidates import Attachment, Candidates, gain_weights, relist, without
from fedslice.envs.conditions import Conditions
from fedslice.envs.features import full_features, paper_features
from fedslice.envs.measurement import Measurement
from fedslice.envs.network import Network
from fedslice.envs.radio.sinr import spectral_efficiency
from fedslice.envs.scenario import Scenario


@dataclass(frozen=True)
class Observation:
    """All that a policy may know at the start of a slot.

    Under the model `paper`, `conditions` are the true ones. Otherwise their channel, positions and
    speeds come from `measurement`, which was taken in the slot before, and so do the candidates.
    """

    scenario: Scenario
    network: Network
    conditions: Conditions
    attachment: Attachment
    candidates: Candidates
    measurement: Measurement | None = None  # before the L3 filter
    reestablishing: BoolArray | None = None  # the devices to which no pair is allowed for now

    @cached_property
    def features(self) -> FloatArray:
        """What each device sees for itself, shape (worlds, devices, candidates, 12)."""
        return self.features_as(self.scenario.observation)

    def features_as(self, kind: str) -> FloatArray:
        if kind == "paper":
            return paper_features(self.network, self.attachment, self.candidates)
        return full_features(self.network, self.conditions, self.attachment, self.candidates)

    def expecting(self, sinr: FloatArray) -> Self:
        """Return the observation with the same pairs, valued on this guess of the channel."""
        sinr, scenario = np.ascontiguousarray(sinr), self.scenario
        efficiency = spectral_efficiency(sinr, scenario.radio)
        now = self.conditions._replace(sinr=sinr, spectral_efficiency=efficiency)
        options = relist(
            self.network, now, self.attachment, self.candidates, gain_weights(scenario)
        )
        if self.reestablishing is not None:
            options = without(options, self.reestablishing)
        return replace(self, conditions=now, candidates=options)

    def with_margin(self, margin_db: float) -> Self:
        """Return the observation with the bandwidth needed at an SINR this much lower.

        A scheme that fills a pool by measured needs overfills it whenever the channel is worse.
        """
        if not margin_db:
            return self
        options = self.candidates
        sinr = np.take_along_axis(self.conditions.sinr, options.station, axis=-1)
        efficiency = spectral_efficiency(sinr / 10 ** (margin_db / 10), self.scenario.radio)
        need_mhz = options.need_mbps / np.where(options.need_mbps > 0, efficiency, 1)
        return replace(self, candidates=options._replace(need_mhz=need_mhz))
