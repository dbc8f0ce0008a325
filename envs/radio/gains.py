"""A channel from a user's file of measured or ray-traced points."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import scipy

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.errors import UserError, naming_key
from fedslice.common.tables import read_content
from fedslice.common.typed_table import Table
from fedslice.envs.radio.channel import Channel, LinkLoss
from fedslice.envs.radio.shadowing import PathShadowing
from fedslice.envs.randomness import Draws
from fedslice.envs.scenario import Scenario
from fedslice.envs.sites.geography import filled, find_column, note_once, read_points
from fedslice.envs.sites.geojson import parse_geojson_or_table
from fedslice.envs.sites.layout import Layout

MAX_VALUES = 50_000_000  # places times stations
UNHEARD_DB = 250.0  # far below any noise

_NEIGHBOURS = 4
_GAIN_NAMES, _LOSS_NAMES = ("gain", "pathgain"), ("loss", "pathloss", "couplingloss")


class GainsFromFile(Channel):
    """The loss at the file's nearest places, weighted by their inverse squared distance.

    A station is not heard where the file has nothing of it within `radio.reach_m`. Each device adds
    a variation of its own.
    """

    def set_up(self, scenario: Scenario, layout: Layout) -> None:
        super().set_up(scenario, layout)
        assert scenario.radio.file
        with naming_key("radio.file"):
            if scenario.sites.wrap_around:
                raise UserError("its gains cannot wrap around; set sites.wrap_around to false")
            places_m, loss_db = self._read(scenario.radio.file)
        self._places = scipy.spatial.KDTree(places_m)
        # The tree gives the index after its last for a neighbour that is out of reach.
        self._loss_db = np.vstack([loss_db, np.full_like(loss_db[:1], np.nan)])

    def start(self, draws: Draws) -> LinkLoss:
        radio, site = self.scenario.radio, self.layout.station_site
        links = (self.scenario.devices, len(self.layout.sites_m))
        own = PathShadowing(radio.decorrelation_m, partial(draws.coarse_normal, *links))

        def loss_db(position_m: FloatArray, moved_m: FloatArray) -> FloatArray:
            own_db = radio.own_variation_db * own.advance(moved_m)[..., site]
            return np.ascontiguousarray(self._at(position_m) + own_db)

        return loss_db

    def _at(self, position_m: FloatArray) -> FloatArray:
        reach_m = self.scenario.radio.reach_m
        distance_m, place = self._places.query(
            position_m, _NEIGHBOURS, distance_upper_bound=reach_m
        )
        known_db = self._loss_db[place]  # (worlds, devices, neighbours, stations)
        is_heard = ~np.isnan(known_db)
        weight = is_heard / (distance_m[..., None].astype(np.float32) ** 2 + 1e-6)
        total_db = (weight * np.where(is_heard, known_db, 0)).sum(axis=-2)
        unheard_db = np.full_like(total_db, UNHEARD_DB)
        mean_db: FloatArray = np.divide(
            total_db, weight.sum(axis=-2), out=unheard_db, where=is_heard[..., 0, :]
        )
        return mean_db

    def _read(self, path: Path) -> tuple[FloatArray, FloatArray]:
        """Return the distinct places, and each station's loss there or NaN if it is not heard."""
        radio, stations = self.scenario.radio, len(self.layout.stations_m)
        table = parse_geojson_or_table(read_content(path), str(path))
        points = read_points(table, radio.columns, self.layout.map.centre_degrees)
        if points.seem_degrees:
            raise UserError(f"{path}: x and y seem to be degrees, far from any site in degrees")
        rows_m = self.layout.map.to_metres(points)
        station, loss_db = _station_numbers(table, stations), _losses_db(table)
        is_inside = (rows_m > -radio.reach_m) & (rows_m < self.layout.area_m + radio.reach_m)
        if not is_inside.all(axis=1).any():
            raise UserError(
                f"{path} has no point in the area; are its coordinates swapped, or on another map?"
            )
        place, distinct = pd.factorize(rows_m[:, 0] + 1j * rows_m[:, 1])
        if len(distinct) * stations > MAX_VALUES:
            raise UserError(
                f"{path}: {len(distinct):,} places and {stations:,} stations make more than the "
                f"limit of {MAX_VALUES:,} values"
            )
        places_m = np.column_stack([np.real(distinct), np.imag(distinct)])
        by_place = np.full((len(places_m), stations), np.nan, dtype=np.float32)
        means_db = pd.Series(loss_db).groupby([station, place]).mean()
        for number in np.unique(station):
            own_db = means_db[number]
            own = scipy.spatial.KDTree(places_m[own_db.index])
            nearest = own.query(places_m, distance_upper_bound=radio.reach_m)[1]
            by_place[:, number] = np.append(own_db, np.nan)[nearest]
        if silent := sorted(set(range(stations)) - set(station.tolist())):
            note_once(
                f"{path} has no row for {len(silent)} of the stations, such as station "
                f"{silent[0]}. They are heard nowhere."
            )
        return places_m, by_place


def _station_numbers(table: Table, stations: int) -> IntArray:
    numbers = filled(table, "station", table.numbers("station"))
    if (is_wrong := ~np.isin(numbers, np.arange(stations))).any():
        problem = f"is none of the stations, which are 0 to {stations - 1}"
        raise table.mistake(int(is_wrong.argmax()), "station", problem)
    return numbers.astype(int)


def _losses_db(table: Table) -> FloatArray:
    """An empty cell says that the station is not heard there."""
    gain, loss = find_column(table, _GAIN_NAMES), find_column(table, _LOSS_NAMES)
    column = gain or loss
    if column is None or (gain and loss):
        raise UserError(f"{table.source} needs one column gain_db or loss_db")
    loss_db = table.numbers(column, unit="dB") * (-1 if gain else 1)
    if np.isnan(loss_db).all():
        raise UserError(f"{table.source}: column '{column}' is empty")
    if (is_wrong := loss_db < 1).any():
        problem = f"must be in dB, and {'below -1' if gain else 'above 1'}"
        raise table.mistake(int(is_wrong.argmax()), column, problem)
    return loss_db.clip(max=UNHEARD_DB)
