"""What the PettingZoo environments give each device, which is one agent."""

from typing import Any

import numpy as np
from gymnasium import spaces

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.envs.admission import Outcome, nothing_yet
from fedslice.envs.features import FEATURES
from fedslice.envs.observation import Observation, features_of
from fedslice.envs.simulator import Simulator


def agent_names(devices: int) -> list[str]:
    """Name the user equipments. TorchRL groups agents by name, and reserves the word device."""
    return [f"ue_{index}" for index in range(devices)]


def observation_space(simulator: Simulator, *, flat: bool) -> spaces.Space[Any]:
    count = simulator.candidate_count
    width = len(FEATURES) + len(features_of(simulator.scenario.observation).names)
    if flat:
        return spaces.Box(-np.inf, np.inf, (count * (1 + width),), np.float32)
    return spaces.Dict(
        observation=spaces.Box(-np.inf, np.inf, (count, width), np.float32),
        action_mask=spaces.Box(0, 1, (count,), np.int8),
    )


def observations(features: FloatArray, allowed: BoolArray, *, flat: bool) -> list[Any]:
    """Return an observation for each row of one world's features and masks.

    A flat one is the features and then the mask, in the order in which Gymnasium flattens them.
    """
    if flat:
        return list(np.hstack([features.reshape(len(allowed), -1), allowed], dtype=np.float32))
    rows = zip(features, allowed.astype(np.int8), strict=True)
    return [{"observation": own, "action_mask": mask} for own, mask in rows]


def infos(seen: Observation, outcome: Outcome | None, *, flat: bool) -> list[dict[str, Any]]:
    """Return each device's `info`. Before the first slot, its KPIs are 0."""
    options, present = seen.candidates, seen.conditions.present
    got = outcome or nothing_yet(np.zeros(present.shape, dtype=int))
    kpis = (
        present,
        got.served,
        got.delivered_mbps,
        got.bandwidth_mhz,
        got.efficiency,
        got.handoff_cost,
        got.link_failed,
        got.cause,
    )
    pairs = options.slice[0].copy(), options.station[0].copy()
    rows = zip(*pairs, *(each[0].tolist() for each in kpis), strict=True)
    found = [
        {
            "slice": slices,
            "station": stations,
            "present": here,
            "served": served,
            "throughput_mbps": mbps,
            "bandwidth_mhz": mhz,
            "efficiency": efficiency,
            "handoff_cost": cost,
            "link_failed": failed,
            "cause": cause,
        }
        for slices, stations, here, served, mbps, mhz, efficiency, cost, failed, cause in rows
    ]
    if flat:
        for own, mask in zip(found, options.allowed[0].astype(np.int8), strict=True):
            own["action_mask"] = mask
    return found


def state_space(simulator: Simulator) -> spaces.Box:
    slices, stations = simulator.network.bandwidth_mhz.shape
    per_link = 1 if simulator.links == stations else 2
    size = simulator.scenario.devices * (9 + per_link * simulator.links) + slices * (stations + 1)
    return spaces.Box(-np.inf, np.inf, (size,), np.float32)


def state(simulator: Simulator) -> FloatArray:
    """Return the first world's true state as one vector: a row for each device, then capacities."""
    now, last = simulator.truth, simulator.observation.attachment
    own = (now.position_m, now.speed_mps, now.demand_mbps, now.delay_budget_ms)
    columns = [now.present, *own, last.slice, last.station, last.held_mhz, now.spectral_efficiency]
    if simulator.links < len(simulator.layout.stations_m):
        columns.append(now.station)
    rows = np.column_stack([column[0] for column in columns]) * now.present[0, :, None]
    return np.concatenate([rows, last.free_mhz[0], last.free_mbps[0]], axis=None, dtype=np.float32)
