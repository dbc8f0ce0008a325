"""The party that runs the vertical aggregation, and a device's exchange with it."""

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.envs.network import Network
from fedslice.envs.simulator import Observation
from fedslice.federation.access import vertical
from fedslice.federation.access.vertical import Reports, Valuation


class ThirdParty:
    """Runs in the caller's process. `SealedThirdParty` does the same from an actor of its own."""

    def __init__(self, network: Network) -> None:
        self._network = network

    def select(self, reports: Reports, price_per_mhz: FloatArray, seed: int) -> IntArray:
        return vertical.select_schemes(reports, self._network, price_per_mhz, seed)

    def value(self, reports: Reports, services: IntArray, count: int) -> Valuation:
        return vertical.value_services(reports, self._network, services, count)


def joint_actions(
    third_party: ThirdParty, seen: Observation, values: FloatArray, price_per_mhz: FloatArray
) -> IntArray:
    """Devices report these values of their candidates, and follow the scheme that is selected."""
    reports, candidates = vertical.write_reports(seen.candidates, values)
    schemes = third_party.select(reports, price_per_mhz, seen.conditions.slot)
    return vertical.follow_scheme(schemes, candidates)
