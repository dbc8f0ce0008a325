"""One slot on the true channel, from the devices' choices to what each of them gets."""

from typing import NamedTuple, Self

from fedslice.common.arrays import BoolArray, IntArray
from fedslice.common.compiled import compiled
from fedslice.envs.admission import Outcome, admit, nothing_yet, settle
from fedslice.envs.candidates import Attachment, Candidates, gain_weights
from fedslice.envs.causes import find_causes
from fedslice.envs.conditions import Conditions
from fedslice.envs.link_failures import Connections, attempt_handovers, monitor_links
from fedslice.envs.network import Network
from fedslice.envs.requests import make_requests
from fedslice.envs.scenario import Scenario


class Rules(NamedTuple):
    """What a slot needs of the scenario, in a form that compiled loops take."""

    weights: tuple[float, float, float]  # of the gain
    uniform_grant: bool
    links_can_fail: bool
    interrupted_share: float  # of a slot, by a change of station

    @classmethod
    def of(cls, scenario: Scenario) -> Self:
        interruption_s = scenario.handover.interruption_ms / 1000 if scenario.is_measured else 0
        interrupted_share = min(interruption_s / scenario.slot_s, 1.0)
        uniform_grant = scenario.grant == "uniform"
        return cls(gain_weights(scenario), uniform_grant, scenario.is_measured, interrupted_share)


@compiled
def play_slot(
    rules: Rules,
    network: Network,
    now: Conditions,
    last: Attachment,
    connections: Connections,
    seen: Candidates,
    registered: BoolArray,
    actions: IntArray,
) -> tuple[Outcome, Attachment]:
    """Return the outcome and what the slot leaves behind. `connections` move on in place."""
    requests = make_requests(network, now, last, seen, registered, actions, rules.weights)
    outcome = nothing_yet(actions)
    if rules.links_can_fail:
        attempt_handovers(connections, now, last, requests, outcome.cause)
    admitted = admit(network, now, last, requests)
    find_causes(network, now, seen, requests, admitted, outcome.cause)
    terms = rules.weights, rules.uniform_grant, rules.interrupted_share
    after = settle(now, last, requests.pairs, admitted, outcome, *terms)
    if rules.links_can_fail:
        monitor_links(connections, now, last, after, requests, outcome.link_failed)
    return outcome, after
