"""The solver and the bound, against enumeration on instances small enough for it."""

import itertools

import numpy as np
import pytest

from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.policies.baselines.greedy import JointGreedy
from fedslice.policies.baselines.milp import SlotOptimum
from fedslice.policies.evaluation import play
from fedslice.policies.evaluation.bound import reward_bound


def tiny(devices, slots, roomy=False, **changes):
    size = 10 if roomy else 1
    offer = {"rate_mbps": 10, "core_mbps": 11 * size, "bandwidth_mhz": [2.5 * size] * 2}
    settings = {
        "devices": devices,
        "slots": slots,
        "area_m": [300, 100],
        "sites.positions_m": [[100, 50], [200, 50]],
        "mobility.speed_mps": [40, 80],
        "radio.bandwidth_mhz": 50,
        "traffic.redraw_probability": 0.3,
        "slices": [offer | {"core_delay_ms": 10}, offer | {"core_delay_ms": 18}],
    }
    return Simulator(load_scenario("paper", settings | changes))


def feasible_schemes(seen):
    """Each joint choice that fits: its summed gain, and every device's pair or None."""
    options, network = seen.candidates, seen.network
    for choice in itertools.product(*map(np.flatnonzero, options.allowed[0])):
        taken = [(0, device, c) for device, c in enumerate(choice) if c]
        pools, cores = network.bandwidth_mhz.copy(), network.core_mbps.copy()
        for at in taken:
            pools[options.slice[at], options.station[at]] -= options.need_mhz[at]
            cores[options.slice[at]] -= options.need_mbps[at]
        if pools.min() >= 0 and cores.min() >= 0:
            pairs = [
                (options.slice[0, d, c], options.station[0, d, c]) if c else None
                for d, c in enumerate(choice)
            ]
            yield sum(options.gain[at] for at in taken), pairs


def handoff_cost(before, after):
    costs = {(False, False): 0, (True, False): 0.5, (False, True): 1.5, (True, True): 2}
    moves = ((old, new) for old, new in zip(before, after, strict=True) if old and new)
    return sum(costs[old[0] != new[0], old[1] != new[1]] for old, new in moves)


def true_optimum(simulator, episode):
    """Dynamic programming over the last pairs of all devices at once."""
    best = {(None,) * simulator.scenario.devices: 0.0}
    for step in play(JointGreedy(), simulator, [episode]):
        reached = {}
        for (gain, pairs), (last, so_far) in itertools.product(
            feasible_schemes(step.seen), best.items()
        ):
            state = tuple(new or old for new, old in zip(pairs, last, strict=True))
            reached[state] = max(
                reached.get(state, -np.inf), so_far + gain - handoff_cost(last, pairs)
            )
        best = reached
    return max(best.values()) / simulator.scenario.slots


@pytest.mark.parametrize("episode", episodes_for(Purpose.TEST, 4))
def test_milp_equals_enumeration(episode):
    for step in play(SlotOptimum(gap=0), tiny(devices=6, slots=4), [episode]):
        held = zip(step.seen.attachment.slice[0], step.seen.attachment.station[0], strict=True)
        last = [pair if pair[0] >= 0 else None for pair in held]
        best = max(gain - handoff_cost(last, pairs) for gain, pairs in feasible_schemes(step.seen))
        assert step.outcome.reward.sum() == pytest.approx(best)


@pytest.mark.parametrize("objective", ["efficiency", "served"])
@pytest.mark.parametrize("episode", episodes_for(Purpose.TEST, 6))
def test_the_bound_is_never_below_the_true_optimum_over_time(episode, objective):
    simulator = tiny(devices=3, slots=6, objective=objective)
    optimum = true_optimum(simulator, episode)
    assert optimum - 1e-9 <= reward_bound(simulator, episode) <= 1.35 * optimum


@pytest.mark.parametrize("episode", episodes_for(Purpose.TEST, 4))
def test_the_bound_is_exact_when_no_capacity_binds(episode):
    simulator = tiny(
        devices=2,
        slots=12,
        roomy=True,
        **{
            "services.1.demand_mbps": [2, 3],
            "area_m": [300, 10],
            "sites.positions_m": [[0, 5], [300, 5]],
            "radio.shadowing_db": 1,
        },
    )
    assert reward_bound(simulator, episode) == pytest.approx(
        true_optimum(simulator, episode), rel=2e-3
    )
