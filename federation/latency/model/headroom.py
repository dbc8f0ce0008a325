"""Headroom: how much more load a row's limits bear before the SLA is at risk."""

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.federation.latency.model.sizing import SizingModel

_CHUNK_ROWS = 4096


def headroom(sizing: SizingModel, points: FloatArray, sla: float) -> FloatArray:
    """Return the most measured load within the SLA, less the load of each (*controls, load).

    It is negative where the SLA is at risk already. It is NaN where the limits were not measured,
    and where the SLA seems to hold under more load than was.
    """
    found = np.full(len(points), np.nan)
    complete = ~np.isnan(points).any(axis=1)
    points = points[complete]
    controls, setting = np.unique(points[:, :-1], axis=0, return_inverse=True)
    chunks = np.split(controls, range(_CHUNK_ROWS, len(controls), _CHUNK_ROWS))
    most = np.concatenate([_most_load(sizing, chunk, sla) for chunk in chunks])

    spare, holds = most[setting] - points[:, -1], _holds(sizing, points, sla)
    beyond = np.where(sizing.covers(points), 0, np.nan)
    found[complete] = np.where(holds & (spare < 0), beyond, spare)
    return found


def _most_load(sizing: SizingModel, controls: FloatArray, sla: float) -> FloatArray:
    """Return the largest measured load that each setting bears, or 0 if it bears none."""
    loads = sizing.settings[-1]
    # The upper bound never falls with the load, so bisection counts the loads that hold.
    holding, failing = np.zeros(len(controls), int), np.full(len(controls), len(loads))
    while len(unsettled := np.flatnonzero(holding < failing)):
        middle = (holding + failing)[unsettled] // 2
        holds = _holds(sizing, np.column_stack([controls[unsettled], loads[middle]]), sla)
        holding[unsettled[holds]], failing[unsettled[~holds]] = middle[holds] + 1, middle[~holds]

    mixes = np.column_stack([controls.repeat(len(loads), axis=0), np.tile(loads, len(controls))])
    measured = sizing.covers(mixes).reshape(len(controls), len(loads))
    borne = measured & (np.arange(len(loads)) < holding[:, None])
    most = np.where(borne, loads, min(loads[0], 0)).max(axis=1)
    return np.where(measured.any(axis=1), most, np.nan)


def _holds(sizing: SizingModel, points: FloatArray, sla: float) -> BoolArray:
    return sizing.interval(points).upper <= sla
