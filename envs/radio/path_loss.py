"""Path loss in dB by ground distance in metres: the paper's law, and 3GPP TR 38.901's."""

import math
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray

MIN_DISTANCE_M = 10.0
DEVICE_HEIGHT_M = 1.5
_ENVIRONMENT_HEIGHT_M = 1.0
LIGHT_MPS = 3e8
LOG_PER_DB = math.log(10) / 10


def paper_path_loss_db(distance_m: FloatArray) -> FloatArray:
    """L(d) = 34 + 40 log10(d) (Liu et al., section V)."""
    loss_db: FloatArray = 34 + 40 * np.log10(distance_m)
    return loss_db


def mean_gain(loss_db: FloatArray, variance_db2: FloatArray | float) -> FloatArray:
    """Return the mean of the gain, as a ratio, under log-normal shadowing around this loss."""
    gain: FloatArray = np.exp(LOG_PER_DB**2 * variance_db2 / 2 - LOG_PER_DB * loss_db)
    return gain


@dataclass(frozen=True)
class UrbanModel:
    """One scenario of TR 38.901. Pairs are (line of sight, none)."""

    station_height_m: float
    intercept_db: tuple[float, float]
    distance_slope_db: tuple[float, float]
    carrier_slope_db: tuple[float, float]
    breakpoint_slope_db: float
    blocked_db_per_height_m: float
    sight_decay_m: float
    sees_over_roofs: bool  # devices above 13 m have a line of sight more often
    shadowing_db: tuple[float, float]
    decorrelation_m: tuple[float, float]  # table 7.5-6

    def path_loss_db(
        self, distance_m: FloatArray, carrier_ghz: float, height_m: float = DEVICE_HEIGHT_M
    ) -> tuple[FloatArray, FloatArray]:
        """Return the loss with a line of sight and without one (table 7.4.1-1)."""
        rise_m = self.station_height_m - height_m
        log_distance = np.log10(distance_m**2 + rise_m**2) / 2
        near_db, blocked_db = (
            intercept + per_distance * log_distance + per_carrier * math.log10(carrier_ghz)
            for intercept, per_distance, per_carrier in zip(
                self.intercept_db, self.distance_slope_db, self.carrier_slope_db, strict=True
            )
        )
        breakpoint_m = (
            4
            * (self.station_height_m - _ENVIRONMENT_HEIGHT_M)
            * (height_m - _ENVIRONMENT_HEIGHT_M)
            * (carrier_ghz * 1e9 / LIGHT_MPS)
        )
        far_db = (
            near_db
            + (40 - self.distance_slope_db[0]) * log_distance
            - self.breakpoint_slope_db * math.log10(breakpoint_m**2 + rise_m**2)
        )
        clear_db = np.where(distance_m <= breakpoint_m, near_db, far_db)
        blocked_db -= self.blocked_db_per_height_m * (height_m - DEVICE_HEIGHT_M)
        return clear_db, np.maximum(clear_db, blocked_db)

    def sight_probability(
        self, distance_m: FloatArray, height_m: float = DEVICE_HEIGHT_M
    ) -> FloatArray:
        """Return the chance of a line of sight over this distance outdoors (table 7.4.2-1)."""
        near = np.minimum(18 / distance_m, 1)
        probability: FloatArray = near + np.exp(-distance_m / self.sight_decay_m) * (1 - near)
        if self.sees_over_roofs and height_m > 13:
            lift = ((height_m - 13) / 10) ** 1.5
            probability *= 1 + lift * 1.25 * (distance_m / 100) ** 3 * np.exp(-distance_m / 150)
        return probability.clip(0, 1)


URBAN_MODELS = {
    "uma": UrbanModel(
        station_height_m=25,
        intercept_db=(28.0, 13.54),
        distance_slope_db=(22, 39.08),
        carrier_slope_db=(20, 20),
        breakpoint_slope_db=9,
        blocked_db_per_height_m=0.6,
        sight_decay_m=63,
        sees_over_roofs=True,
        shadowing_db=(4, 6),
        decorrelation_m=(37, 50),
    ),
    "umi": UrbanModel(
        station_height_m=10,
        intercept_db=(32.4, 22.4),
        distance_slope_db=(21, 35.3),
        carrier_slope_db=(20, 21.3),
        breakpoint_slope_db=9.5,
        blocked_db_per_height_m=0.3,
        sight_decay_m=36,
        sees_over_roofs=False,
        shadowing_db=(4, 7.82),
        decorrelation_m=(10, 13),
    ),
}
