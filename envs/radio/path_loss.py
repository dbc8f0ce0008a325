"""Path loss in dB by ground distance in metres: the paper's law, and 3GPP TR 38.901's."""

import math
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray

MIN_DISTANCE_M = 10.0
DEVICE_HEIGHT_M = 1.5
_ENVIRONMENT_HEIGHT_M = 1.0
_LIGHT_MPS = 3e8


def paper_path_loss_db(distance_m: FloatArray) -> FloatArray:
    """L(d) = 34 + 40 log10(d) (Liu et al., section V)."""
    loss_db: FloatArray = 34 + 40 * np.log10(distance_m)
    return loss_db


@dataclass(frozen=True)
class UrbanModel:
    """One scenario of TR 38.901 for outdoor devices. Pairs are (line of sight, none)."""

    station_height_m: float
    intercept_db: tuple[float, float]
    distance_slope_db: tuple[float, float]
    carrier_slope_db: tuple[float, float]
    breakpoint_slope_db: float
    sight_decay_m: float
    shadowing_db: tuple[float, float]
    decorrelation_m: tuple[float, float]  # table 7.5-6

    def path_loss_db(
        self, distance_m: FloatArray, in_sight: BoolArray, carrier_ghz: float
    ) -> FloatArray:
        """Table 7.4.1-1."""
        rise_m = self.station_height_m - DEVICE_HEIGHT_M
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
            * (DEVICE_HEIGHT_M - _ENVIRONMENT_HEIGHT_M)
            * (carrier_ghz * 1e9 / _LIGHT_MPS)
        )
        far_db = (
            near_db
            + (40 - self.distance_slope_db[0]) * log_distance
            - self.breakpoint_slope_db * math.log10(breakpoint_m**2 + rise_m**2)
        )
        clear_db = np.where(distance_m <= breakpoint_m, near_db, far_db)
        loss_db: FloatArray = np.where(in_sight, clear_db, np.maximum(clear_db, blocked_db))
        return loss_db

    def sight_probability(self, distance_m: FloatArray) -> FloatArray:
        """Table 7.4.2-1, for devices no higher than 13 m."""
        near = np.minimum(18 / distance_m, 1)
        probability: FloatArray = near + np.exp(-distance_m / self.sight_decay_m) * (1 - near)
        return probability


URBAN_MODELS = {
    "uma": UrbanModel(
        station_height_m=25,
        intercept_db=(28.0, 13.54),
        distance_slope_db=(22, 39.08),
        carrier_slope_db=(20, 20),
        breakpoint_slope_db=9,
        sight_decay_m=63,
        shadowing_db=(4, 6),
        decorrelation_m=(37, 50),
    ),
    "umi": UrbanModel(
        station_height_m=10,
        intercept_db=(32.4, 22.4),
        distance_slope_db=(21, 35.3),
        carrier_slope_db=(20, 21.3),
        breakpoint_slope_db=9.5,
        sight_decay_m=36,
        shadowing_db=(4, 7.82),
        decorrelation_m=(10, 13),
    ),
}
