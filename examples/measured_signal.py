"""Does a radio map help to forecast a real signal?

    python examples/measured_signal.py single_tx.csv

The table is from the University of Utah's POWDER platform (zenodo.org/record/7259895): a moving
transmitter, heard about every 4 s by fixed receivers. Each pass is forecast from a map of all the
other passes, and by linear filters that were fitted to other passes.
"""

import sys

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GroupKFold, cross_val_predict

import fedslice
from fedslice.envs.measurement import Measurement
from fedslice.envs.sites.layout import lay_out
from fedslice.federation.access.forecast import forecast_loss_db
from fedslice.federation.access.radio_map import Grid, RadioMap

MISSING_DB, LEVEL_DB = -101, 100
TILES_M = (8, 32, 64)  # the first is the map's own
PAUSE = pd.Timedelta(seconds=30)  # a longer gap ends a pass
HISTORY, AHEAD = 6, (1, 2, 4)  # samples
METRES_PER_DEGREE = 111_200


def read_passes(path: str) -> list[Measurement]:
    """Return July's passes, each as one device with a row for each sample."""
    table = pd.read_csv(path, parse_dates=["timestamp"], index_col="timestamp").sort_index()
    table = table[table.index.month == 7]
    latitude, longitude = table.pop("tx_x_coord"), table.pop("tx_y_coord")
    degrees = np.c_[longitude * np.cos(np.radians(latitude.mean())), latitude]
    position_m = METRES_PER_DEGREE * (degrees - degrees.min(axis=0))
    fixed = table.loc[:, ~table.columns.str.startswith("bus-")]
    signal_db = fixed.replace([MISSING_DB, -np.inf], np.nan).dropna(axis=1, how="all")
    # The receivers are not calibrated, and their levels change from day to day.
    signal_db -= signal_db.groupby(table.index.day).transform("mean")
    loss_db = (LEVEL_DB - signal_db).fillna(np.inf).to_numpy()
    starts = np.flatnonzero(table.index.diff() > PAUSE)
    return [
        Measurement.of_all(loss[:, None], at[:, None], np.diff(at, axis=0, prepend=at[:1])[:, None])
        for loss, at in zip(np.split(loss_db, starts), np.split(position_m, starts), strict=True)
    ]


def forecasts(passes: list[Measurement], tile_m: float) -> list[np.ndarray]:
    """Return each pass's forecasts, shape (samples, samples ahead, receivers)."""
    scale = TILES_M[0] / tile_m  # a smaller world has the effect of larger tiles
    passes = [
        Measurement.of_all(loss, scale * at, scale * velocity) for loss, at, velocity, *_ in passes
    ]
    area_m = np.vstack([each.position_m[:, 0] for each in passes]).max(axis=0).tolist()
    sites = {"count": passes[0].loss_db.shape[-1]}  # a map needs no station's position
    scenario = fedslice.access_scenario("streets", area_m=area_m, sites=sites)
    grid, found = Grid(scenario, lay_out(scenario)), []
    pages = [grid.readings(each, np.ones((len(each.loss_db), 1), bool)) for each in passes]
    for index, own in enumerate(passes):
        others = pages[:index] + pages[index + 1 :]
        known = RadioMap.empty(grid, shared=True).with_readings(grid, others)
        loss_db, _ = forecast_loss_db(known, grid, np.zeros(1, int), own, own.loss_db, slot_s=1)
        found.append(loss_db[:, 0])
    return found


def errors_db(passes: list[Measurement], by_map: list[np.ndarray], ahead: int) -> dict[str, float]:
    """Return each forecast's root mean square error, so many samples ahead."""
    rows, groups = [], []
    for number, (each, mapped_db) in enumerate(zip(passes, by_map, strict=True)):
        loss_db = each.loss_db[:, 0]
        for now in range(HISTORY - 1, len(loss_db) - ahead):
            past = slice(now - HISTORY + 1, now + 1)
            columns = (loss_db[past], mapped_db[past, 0], mapped_db[now, ahead - 1])
            rows.append((np.vstack([loss_db[now + ahead], *columns]) - LEVEL_DB).T)
            groups += [number] * loss_db.shape[1]
    heard = np.isfinite(np.vstack(rows)).all(axis=1)
    truth, samples, mapped = np.hsplit(np.vstack(rows)[heard], [1, 1 + HISTORY])

    def fitted(*inputs: np.ndarray) -> np.ndarray:
        model, folds, by = LinearRegression(), GroupKFold(5), np.array(groups)[heard]
        return cross_val_predict(model, np.hstack(inputs), truth, groups=by, cv=folds)

    guesses = {
        "the last sample": samples[:, -1:],
        "the map's forecast": mapped[:, -1:],
        "a linear filter": fitted(samples),
        "that filter with the map": fitted(samples, mapped),
    }
    return {name: np.sqrt(np.mean((guess - truth) ** 2)) for name, guess in guesses.items()}


def main(path: str) -> None:
    passes = read_passes(path)
    samples, receivers = sum(len(each.loss_db) for each in passes), passes[0].loss_db.shape[-1]
    print(f"RMS errors in dB: {samples} samples, {len(passes)} passes, {receivers} receivers")
    for tile_m in TILES_M:
        by_map = forecasts(passes, tile_m)
        table = pd.DataFrame({ahead: errors_db(passes, by_map, ahead) for ahead in AHEAD})
        print(table.rename_axis(columns=f"Tiles of {tile_m} m; samples ahead:").round(2))


if __name__ == "__main__":
    main(*sys.argv[1:])
