"""A reward that no policy can beat, even one that knows the future.

Put a price on each capacity (3.1) and (3.2) in each slot, and the devices no longer interact: each
one's best path through the episode follows from dynamic programming. For any prices, those paths'
values plus the price of all capacity bound the optimum. Subgradient steps lower that bound.

A long episode is cut into spans that fit in memory. A device starts each with a free first attach,
so their bounds add up to a bound for the whole, if a slightly looser one.
"""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.compiled import compiled
from fedslice.common.progress import Progress
from fedslice.envs.candidates import NO_PAIR, gain_weights, list_candidates, unattached
from fedslice.envs.network import Network
from fedslice.envs.randomness import Episode
from fedslice.envs.simulator import Simulator

_STEPS = 400
_MOMENTUM = 0.9
_SPAN_ENTRIES = 2_000_000  # candidates and capacities, at about 150 bytes each


class _Candidates(NamedTuple):
    """Every allowed pair of every device in a span of slots, sorted by device and then by slot."""

    device: IntArray
    slot: IntArray  # counted from the span's start
    slice: IntArray
    station: IntArray
    gain: FloatArray
    need_mhz: FloatArray
    need_mbps: FloatArray


def reward_bounds(
    simulator: Simulator, episodes: Sequence[Episode], progress: Progress | None = None
) -> FloatArray:
    """Return each episode's bound, as a mean per slot. Progress is in slots times steps."""
    slots, done = simulator.scenario.slots, 0

    def advance(by: int) -> None:
        nonlocal done
        done += by
        if progress:
            progress(done, len(episodes) * slots * _STEPS)

    totals = [
        sum(_span_bound(*span, simulator.network, advance) for span in _spans(simulator, episode))
        for episode in episodes
    ]
    return np.array([total / slots for total in totals])


def reward_bound(simulator: Simulator, episode: Episode) -> float:
    """Return the bound for one episode, as a mean per slot."""
    return float(reward_bounds(simulator, [episode])[0])


def _span_bound(
    candidates: _Candidates, slots: int, network: Network, advance: Callable[[int], None]
) -> float:
    if not len(candidates.gain):
        advance(slots * _STEPS)
        return 0.0
    # A slot's pools, then its cores, as one table of capacities.
    capacity = np.tile(np.r_[network.bandwidth_mhz.ravel(), network.core_mbps], (slots, 1))
    pool = candidates.slice * network.bandwidth_mhz.shape[1] + candidates.station
    core = network.bandwidth_mhz.size + candidates.slice
    cells = candidates.slot * capacity.shape[1] + np.stack([pool, core])
    needs, capacity = np.stack([candidates.need_mhz, candidates.need_mbps]), capacity.ravel()
    is_core = np.arange(len(capacity)) % (len(capacity) // slots) >= network.bandwidth_mhz.size
    worth_per_unit = (candidates.gain.sum() / needs.sum(axis=1))[is_core.astype(int)]

    prices, direction, bound = np.zeros_like(capacity), np.zeros_like(capacity), np.inf
    for stride in np.geomspace(0.3, 0.002, _STEPS):
        surplus = _surplus(candidates.gain, prices, cells, needs)
        total, taken = _best_paths(candidates, surplus, network)
        bound = min(bound, total + prices @ capacity)
        used = np.bincount(cells[:, taken].ravel(), needs[:, taken].ravel(), len(capacity))
        excess = np.minimum(used / np.maximum(capacity, 1e-9) - 1, 1)
        direction += (1 - _MOMENTUM) * (excess - direction)
        prices = np.maximum(prices + stride * worth_per_unit * direction, 0)
        advance(slots)
    return float(bound)


def _spans(simulator: Simulator, episode: Episode) -> Iterator[tuple[_Candidates, int]]:
    """Yield the candidates of each span of the episode, and its number of slots."""
    scenario, network = simulator.scenario, simulator.network
    nowhere = unattached(network, 1, scenario.devices)
    found: list[tuple[IntArray | FloatArray, ...]] = []
    entries = 0
    for now in itertools.islice(simulator.conditions([episode]), scenario.slots):
        # Only the stations whose largest pool could carry the demand need be listed.
        usable = now.spectral_efficiency * network.bandwidth_mhz.max() >= now.demand_mbps[..., None]
        strongest = max(int(usable.sum(axis=-1).max()), 1)
        pairs = list_candidates(network, now, nowhere, strongest, gain_weights(scenario))
        at = np.nonzero(pairs.allowed & (pairs.slice != NO_PAIR))
        where = (at[1], np.full_like(at[1], len(found)), pairs.slice[at].astype(int))
        what = (pairs.gain[at], pairs.need_mhz[at], pairs.need_mbps[at])
        found.append((*where, pairs.station[at].astype(int), *what))
        entries += len(at[1]) + network.bandwidth_mhz.size
        if entries >= _SPAN_ENTRIES or now.slot + 1 == scenario.slots:
            columns = [np.concatenate(column) for column in zip(*found, strict=True)]
            order, slots = np.argsort(columns[0], kind="stable"), len(found)
            found, entries, columns = [], 0, [column[order] for column in columns]
            yield _Candidates(*columns), slots


@compiled
def _surplus(
    gain: FloatArray, prices: FloatArray, cells: IntArray, needs: FloatArray
) -> FloatArray:
    surplus = np.empty_like(gain)
    for e in range(len(gain)):
        surplus[e] = gain[e] - (
            prices[cells[0, e]] * needs[0, e] + prices[cells[1, e]] * needs[1, e]
        )
    return surplus


@compiled
def _best_paths(
    candidates: _Candidates, surplus: FloatArray, network: Network
) -> tuple[float, IntArray]:
    """Return the summed value of every device's best path, and the candidates on those paths.

    A path may skip slots, and a handoff counts against the last pair that it took. So a candidate's
    best predecessor is the best so far on the same pair, station or slice, or anywhere.
    """
    slices, stations = network.bandwidth_mhz.shape
    score, previous = np.empty(len(surplus)), np.empty(len(surplus), dtype=np.int64)
    # Indexed [slice, station], with one more row and column that stand for "any".
    leader = np.full((slices + 1, stations + 1), -1)
    taken, count, total = np.empty(len(surplus), dtype=np.int64), 0, 0.0
    first = start = 0  # of this device's candidates, and of this slot's
    for e in range(len(surplus)):
        j, k = candidates.slice[e], candidates.station[e]
        groups = ((j, k), (slices, k), (j, stations), (slices, stations))  # by handoff kind
        before, previous[e] = 0.0, -1
        for kind, group in enumerate(groups):
            earlier = int(leader[group])
            if earlier >= first and score[earlier] - network.handoff_cost[kind] > before:
                before = float(score[earlier] - network.handoff_cost[kind])
                previous[e] = earlier
        score[e] = before + surplus[e]

        device_ends = e + 1 == len(surplus) or candidates.device[e + 1] != candidates.device[e]
        if device_ends or candidates.slot[e + 1] != candidates.slot[e]:
            for done in range(start, e + 1):
                j, k = candidates.slice[done], candidates.station[done]
                for group in ((j, k), (slices, k), (j, stations), (slices, stations)):
                    if leader[group] < first or score[done] > score[leader[group]]:
                        leader[group] = done
            start = e + 1
        if device_ends:
            step = leader[slices, stations] if score[leader[slices, stations]] > 0 else -1
            total += float(score[step]) if step >= 0 else 0.0
            while step >= 0:
                taken[count], step = step, previous[step]
                count += 1
            first = e + 1
    return total, taken[:count]
