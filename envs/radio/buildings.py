"""Which devices are indoors, how high, and what the building takes (TR 38.901, 7.4.3)."""

import math
from typing import NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.envs.radio.path_loss import DEVICE_HEIGHT_M
from fedslice.envs.radio.settings import Radio
from fedslice.envs.randomness import Draws

OUTDOORS = 0  # as a floor; the ground floor is 1
INDOOR_SHADOWING_DB = 7.0

_MIN_FLOORS, _MAX_FLOORS = 4, 8
_STOREY_M = 3.0
_DEEPEST_M = 25.0
_INSIDE_DB_PER_M = 0.5
_LOW_LOSS_SPREAD_DB, _HIGH_LOSS_SPREAD_DB = 4.4, 6.5

#: A device's height, by its floor.
HEIGHTS_M = DEVICE_HEIGHT_M + _STOREY_M * np.r_[0, np.arange(_MAX_FLOORS)]


class Surroundings(NamedTuple):
    """Where each device spends an episode. Arrays have shape (worlds, devices)."""

    floor: IntArray
    depth_m: FloatArray  # from the outer wall; 0 outdoors
    penetration_db: FloatArray


def draw_surroundings(radio: Radio, devices: int, draws: Draws) -> Surroundings:
    """Half the buildings are of the low-loss kind, and half of the high-loss kind."""
    inside, size, storey, kind, *depths = draws.uniform(6, devices).swapaxes(0, 1)
    indoors = inside < radio.indoor_share
    floors = _MIN_FLOORS + np.floor(size * (_MAX_FLOORS - _MIN_FLOORS + 1))
    depth_m = _DEEPEST_M * np.minimum(*depths)
    low_db, high_db = wall_losses_db(radio.carrier_ghz)
    spread = draws.normal(devices)
    wall_db = np.where(
        kind < 0.5, low_db + _LOW_LOSS_SPREAD_DB * spread, high_db + _HIGH_LOSS_SPREAD_DB * spread
    )
    return Surroundings(
        floor=np.where(indoors, 1 + storey * floors, OUTDOORS).astype(int, order="C"),
        depth_m=(indoors * depth_m).astype(np.float32, order="C"),
        penetration_db=(indoors * (wall_db + _INSIDE_DB_PER_M * depth_m)).astype(np.float32, "C"),
    )


def wall_losses_db(carrier_ghz: float) -> tuple[float, float]:
    """Return the loss through a low-loss and a high-loss wall (tables 7.4.3-1 and 7.4.3-2)."""
    glass, coated_glass, concrete = (
        10 ** (-(loss_db + db_per_ghz * carrier_ghz) / 10)
        for loss_db, db_per_ghz in ((2, 0.2), (23, 0.3), (5, 4))
    )
    return (
        5 - 10 * math.log10(0.3 * glass + 0.7 * concrete),
        5 - 10 * math.log10(0.7 * coated_glass + 0.3 * concrete),
    )
