"""What the PettingZoo environments give each device, which is one agent."""

from typing import Any

import numpy as np
from gymnasium import spaces

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.envs.admission import Outcome
from fedslice.envs.features import FEATURES
from fedslice.envs.observation import Observation, features_of
from fedslice.envs.simulator import Simulator

#: The keys of `info` that tell of the last slot, and the fields of `Outcome` that they show.
KPIS = {
    "served": "served",
    "throughput_mbps": "delivered_mbps",
    "bandwidth_mhz": "bandwidth_mhz",
    "efficiency": "efficiency",
    "handoff_cost": "handoff_cost",
    "link_failed": "link_failed",
    "cause": "cause",
}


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
    options, present = seen.candidates, seen.conditions.present[0]
    columns: dict[str, Any] = {
        "slice": options.slice[0].copy(),
        "station": options.station[0].copy(),
        "present": present.tolist(),
    }
    for key, field in KPIS.items():
        columns[key] = getattr(outcome, field)[0].tolist() if outcome else [0] * len(present)
    if flat:
        columns["action_mask"] = options.allowed[0].astype(np.int8)
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def state_space(simulator: Simulator) -> spaces.Box:
    slices, stations = simulator.network.bandwidth_mhz.shape
    size = simulator.scenario.devices * (9 + simulator.links) + slices * (stations + 1)
    return spaces.Box(-np.inf, np.inf, (size,), np.float32)


def state(simulator: Simulator) -> FloatArray:
    """Return the first world's true state as one vector: a row for each device, then capacities."""
    now, last = simulator.truth, simulator.observation.attachment
    own = (now.position_m, now.speed_mps, now.demand_mbps, now.delay_budget_ms)
    columns = (now.present, *own, last.slice, last.station, last.held_mhz, now.spectral_efficiency)
    rows = np.column_stack([column[0] for column in columns]) * now.present[0, :, None]
    return np.concatenate([rows, last.free_mhz[0], last.free_mbps[0]], axis=None, dtype=np.float32)
