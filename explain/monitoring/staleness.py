"""When a model counts as stale: it is wrong by enough to matter, and by more than chance."""

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from fedslice.common.arrays import BoolArray

MIN_ROWS = 10
MIN_COVERAGE = 0.8  # of intervals that are meant to hold 90%
MAX_SHIFT = 1.15  # of the typical ratio between what is measured and what was predicted

_FALSE_ALARMS = 0.01  # shared among all the groups of rows that are judged
_BLOCKS = 30


def why_stale(rows: pd.DataFrame, groups: int) -> str | None:
    """Return why rows with `covered` and `ratio`, in order of time, show the model to be stale."""
    chance, ratios = _FALSE_ALARMS / (3 * groups), rows["ratio"].to_numpy()
    if least_share(ratios > MAX_SHIFT, chance) > 0.5:
        return f"measurements are typically {np.median(ratios) - 1:.0%} above the prediction"
    if least_share(ratios < 1 / MAX_SHIFT, chance) > 0.5:
        return f"measurements are typically {1 - np.median(ratios):.0%} below the prediction"
    if least_share(~rows["covered"].to_numpy(), chance) > 1 - MIN_COVERAGE:
        return f"the 90% intervals hold {rows['covered'].mean():.0%}"
    return None


def least_share(events: BoolArray, chance: float) -> float:
    """Return a lower confidence bound on the events' rate (Clopper and Pearson, 1934).

    Neighbouring rows are alike, so they count as fewer. How many fewer shows in the differences
    between successive blocks (von Neumann, 1941), which a lasting change hardly inflates.
    """
    share, rows = float(events.mean()), float(len(events))
    if share == 0:
        return 0.0
    blocks = np.array([each.mean() for each in np.array_split(events, min(_BLOCKS, len(events)))])
    if variance := np.mean(np.diff(blocks) ** 2) / 2 / len(blocks):
        rows = min(rows, share * (1 - share) / variance)
    return float(betaincinv(share * rows, (1 - share) * rows + 1, chance))
