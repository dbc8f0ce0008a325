"""The learning methods, by what their devices share."""

from dataclasses import dataclass
from typing import Literal

MethodName = Literal["fdrl", "fdrl-priced", "hdrl", "dac", "cac"]


@dataclass(frozen=True)
class Method:
    averages: bool = False  # weights, per service type, every round
    prices: bool = False  # the service types, by their Shapley values
    joint: bool = False  # a third party selects the scheme in every slot
    central: bool = False  # one network learns from all devices' data

    @property
    def pays(self) -> bool:
        """Prices stand in for the third party when devices choose alone."""
        return self.prices and not self.joint


METHODS: dict[str, Method] = {
    "fdrl": Method(averages=True, prices=True, joint=True),
    "fdrl-priced": Method(averages=True, prices=True),
    "hdrl": Method(averages=True),
    "dac": Method(),
    "cac": Method(joint=True, central=True),
}
