"""What a policy is shown, and the features that a network makes of it."""

from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import ClassVar, Self

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.common.errors import UserError
from fedslice.envs.candidates import Attachment, Candidates, gain_weights, relist, without
from fedslice.envs.conditions import Conditions
from fedslice.envs.features import full_features, paper_features
from fedslice.envs.measurement import Measurement
from fedslice.envs.network import Network
from fedslice.envs.parts import Part, build, checked, class_of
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
    average_sinr_db: FloatArray  # of each link, as a moving average
    measurement: Measurement | None = None  # before the L3 filter
    reestablishing: BoolArray | None = None  # the devices to which no pair is allowed for now

    @cached_property
    def features(self) -> FloatArray:
        """What each device sees for itself, shape (worlds, devices, candidates, features)."""
        return self.features_as(self.scenario.observation)

    def features_as(self, kind: str) -> FloatArray:
        """Return the features under another value of the scenario's key `observation`."""
        describer, allowed = features_of(kind), self.candidates.allowed
        standard = describer.standard(self)
        if not describer.names:
            return standard
        shape = (*allowed.shape, len(describer.names))
        extra = checked(describer, "features", describer.extra(self), shape, np.float32)
        shown = allowed & self.conditions.present[..., None]
        return np.concatenate([standard, extra * shown[..., None]], axis=-1)

    def expecting(self, sinr: FloatArray) -> Self:
        """Return the observation with the same pairs, valued on this guess of the channel."""
        sinr, scenario = np.ascontiguousarray(sinr), self.scenario
        now = self.conditions._replace(sinr=sinr)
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
        now, options = self.conditions, self.candidates
        sinr = now.sinr_to(options.station) / 10 ** (margin_db / 10)
        efficiency = spectral_efficiency(sinr, now.max_efficiency)
        need_mhz = options.need_mbps / np.where(options.need_mbps > 0, efficiency, 1)
        return replace(self, candidates=options._replace(need_mhz=need_mhz))


class Features(Part):
    """The base of your own features, for the key `observation`. It needs `names` and `extra`.

    They follow the standard twelve. One object serves all episodes, and may be asked about a slot
    more than once, so it keeps no history.
    """

    _catalogue = __name__

    #: What each extra feature is called in explanations.
    names: ClassVar[tuple[str, ...]] = ()

    def extra(self, seen: Observation) -> FloatArray:
        """Return the features of `names`, of about unit size: (worlds, devices, candidates, n)."""
        raise UserError(f"{type(self).__name__} needs a method extra")

    def standard(self, seen: Observation) -> FloatArray:
        now, average_db = seen.conditions, seen.average_sinr_db
        return full_features(seen.network, now, average_db, seen.attachment, seen.candidates)


class PaperFeatures(Features):
    """The paper's state: the current pair and free bandwidth, with no channel or demand."""

    def standard(self, seen: Observation) -> FloatArray:
        return paper_features(seen.network, seen.attachment, seen.candidates)


BUILT_IN = {"full": Features, "paper": PaperFeatures}


def features_of(name: str) -> Features:
    """Return the object that a value of the key `observation` stands for."""
    kind: type = class_of(name, Features)  # which a notebook may have defined anew
    return _features(kind, name)


@lru_cache(maxsize=16)
def _features(kind: type[Features], name: str) -> Features:
    describer = build(name, Features)
    if isinstance(kind.names, str) or (kind.extra is not Features.extra and not kind.names):
        raise UserError(f"{kind.__name__} needs `names`, a tuple with one for each extra feature")
    return describer
