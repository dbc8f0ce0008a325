"""A sector's antenna: a column of the elements of TR 38.901, table 7.3-1, tilted electrically.

The gain is `column_gain_db` less `attenuation_db`, which takes the angles off the element's axis.
"""

import numpy as np
import scipy

from fedslice.common.arrays import FloatArray
from fedslice.common.compiled import inlined

_ELEMENT_GAIN_DBI = 8.0
_DB_PER_SQUARE_DEGREE = np.float32(12 / 65**2)  # 3 dB down at the edges of a beam 65 degrees wide
_FRONT_TO_BACK_DB = np.float32(30)
_DEEPEST_NULL = 1e-4


def column_gain_db(depression_deg: FloatArray, elements: int, tilt_deg: float) -> FloatArray:
    """Return the gain of elements half a wavelength apart, at these angles below the horizon."""
    phase_step = np.pi * (np.sin(np.radians(depression_deg)) - np.sin(np.radians(tilt_deg)))
    array_factor = elements * scipy.special.diric(phase_step, elements) ** 2
    gain_db: FloatArray = _ELEMENT_GAIN_DBI + 10 * np.log10(array_factor.clip(_DEEPEST_NULL))
    return gain_db


def gain_all_round(sectors: int) -> float:
    """Return what a site's sectors add up to far away, as a mean over directions and a ratio."""
    if sectors == 1:
        return 1.0
    sideways_deg = np.arange(0.5, 180)
    off_axis_db = np.minimum(_DB_PER_SQUARE_DEGREE * sideways_deg**2, _FRONT_TO_BACK_DB)
    return sectors * float(np.mean(10 ** (-off_axis_db / 10)))


@inlined
def attenuation_db(sideways_deg: np.float32, depression_deg: np.float32) -> np.float32:
    """Return how far an element's gain lies below its peak."""
    squares = sideways_deg * sideways_deg + depression_deg * depression_deg
    return min(_DB_PER_SQUARE_DEGREE * squares, _FRONT_TO_BACK_DB)
