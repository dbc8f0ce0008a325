import gzip
import itertools
import zipfile

import numpy as np
import pandas as pd
import pytest
from pyproj import Geod
from scipy.spatial.distance import pdist

from fedslice.common.errors import UserError
from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator

MASTS = "name,latitude,longitude\na,52.52,13.40\nb,52.53,13.41\nc,52.51,13.43\n"
CELLS = [(13.40, 52.52), (13.40, 52.52), (13.41, 52.53), (13.43, 52.51)]  # two on one mast
OPENCELLID = "".join(
    f"LTE,262,1,7,{n},0,{lon},{lat},900,3,1,1,1,0\n" for n, (lon, lat) in enumerate(CELLS)
)


def city(**overrides):
    return Simulator(load_scenario("city", {"devices": 4, **overrides}))


def written(path, text):
    path.write_bytes(gzip.compress(text.encode()) if path.suffix == ".gz" else text.encode())
    return path


def paths_m(simulator, slots):
    conditions = simulator.conditions(episodes_for(Purpose.TEST, 1))
    return np.stack([now.position_m[0] for now in itertools.islice(conditions, slots)], axis=1)


def assert_geodesic(path, latitude, longitude):
    first, second = np.triu_indices(len(latitude), 1)
    *_, geodesic_m = Geod(ellps="WGS84").inv(
        longitude[first], latitude[first], longitude[second], latitude[second]
    )
    np.testing.assert_allclose(
        pdist(city(**{"sites.file": path}).layout.stations_m), geodesic_m, rtol=1e-3
    )


@pytest.mark.parametrize(("south", "west"), [(0, 0), (69, 18), (-34, -59), (-17, 179.4)])
def test_projected_distances_match_geodesic_ones(south, west, tmp_path):
    latitude, longitude = np.random.default_rng(0).random((2, 30)) * 1.5 + [[south], [west]]
    longitude = (longitude + 180) % 360 - 180
    pd.DataFrame({"Lat": latitude, "Lon": longitude}).to_csv(tmp_path / "sites.csv")
    assert_geodesic(tmp_path / "sites.csv", latitude, longitude)


def test_melbourne_sites_and_courier_tracks_load_as_they_are(real_data):
    sites, tracks = real_data("sites/site-optus-melbCBD.csv"), real_data("tracks/trajectories.zip")
    table = pd.read_csv(sites)
    assert len(table) == 125
    assert_geodesic(sites, table["LATITUDE"].to_numpy(), table["LONGITUDE"].to_numpy())
    simulator = city(**{"sites.file": sites, "mobility.file": tracks, "devices": 900})
    path = paths_m(simulator, 10)
    assert ((path >= 0) & (path <= simulator.layout.area_m)).all()
    assert 1 < np.linalg.norm(np.diff(path, axis=1), axis=-1).mean() < 10


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("262.csv.gz", OPENCELLID),
        (
            "cells.csv",
            "radio,mcc,net,area,cell,unit,lon,lat,range,samples,changeable,created,updated,"
            "averageSignal\n" + OPENCELLID,
        ),
        (
            "excel.csv",
            "\ufeffMasts\r\n\r\n LONGITUDE ;Latitude\r\n"
            "13,40;52,52\r\n13,41;52,53\r\n13,43;52,51\r\n",
        ),
        ("units.csv", MASTS.replace("latitude,longitude", "Latitude (deg),Longitude (°)")),
    ],
)
def test_other_spellings_of_a_site_table_give_the_same_stations(name, text, tmp_path):
    clean = city(**{"sites.file": written(tmp_path / "clean.csv", MASTS)}).layout.stations_m
    found = city(**{"sites.file": written(tmp_path / name, text)}).layout.stations_m
    np.testing.assert_allclose(found, clean, atol=1e-6)


def test_a_bounding_box_selects_sites(tmp_path):
    box = {"south": 52.515, "north": 53, "west": 13, "east": 14}
    assert (
        len(city(sites={"file": written(tmp_path / "s.csv", MASTS), "bbox": box}).layout.stations_m)
        == 2
    )


@pytest.mark.parametrize(
    ("text", "box", "message"),
    [
        ("lat,lon\n144.9,-37.8\n", None, "row 2, column 'lat'.*swapped"),
        (MASTS, {"south": 13, "north": 14, "west": 52, "east": 53}, "sites.bbox.*swapped"),
        (MASTS + "d,13.42,52.52\n", None, "span .* km.*swapped"),
        (MASTS + "d,,13.42\n", None, "row 5, column 'latitude' is empty"),
        ("a,b\n1,2\n", None, "needs the columns latitude and longitude"),
        ("x (km),y (km)\n1,2\n", None, "x .km.*metres"),
    ],
)
def test_a_bad_site_table_is_refused_by_name(text, box, message, tmp_path):
    with pytest.raises(UserError, match=f"sites.file: .*{message}"):
        city(sites={"file": written(tmp_path / "s.csv", text), "bbox": box})


def test_a_table_a_folder_and_a_zip_give_the_same_tracks(tmp_path):
    rows = {"a": ["0,0,0", "100,300,0"], "b": ["100,0,400", "0,0,0"]}  # 3 and 4 m/s; b unsorted
    table = "track,time,x,y\n" + "".join(f"{name},{row}\n" for name in rows for row in rows[name])
    (folder := tmp_path / "tracks").mkdir()
    with zipfile.ZipFile(tmp_path / "tracks.zip", "w") as archive:
        archive.writestr("__MACOSX/._a.csv", b"\0\5\26")
        for name, own in rows.items():
            archive.write(
                written(folder / f"{name}.csv", "\n".join(["time,x,y", *own])), f"{name}.csv"
            )
    sources = (written(tmp_path / "all.csv", table), folder, tmp_path / "tracks.zip")

    first, *others = (paths_m(city(**{"mobility.file": source}), 300) for source in sources)

    np.testing.assert_array_equal(others, [first, first])
    speeds = np.linalg.norm(np.diff(first, axis=1), axis=-1)
    np.testing.assert_allclose(sorted(np.median(speeds, axis=1)), [3, 3, 4, 4])
    assert speeds.max() < 4.001  # no jump where a track ends


def test_tracks_in_degrees_keep_their_place(tmp_path):
    track = (
        "timestamp,lat,lon\n2024-05-01T10:00:00Z,52.52,13.40\n2024-05-01T10:01:00Z,52.53,13.41\n"
    )
    files = {
        "sites.file": written(tmp_path / "s.csv", MASTS),
        "mobility.file": written(tmp_path / "t.csv", track),
    }
    simulator = city(**files)
    path = paths_m(simulator, 121)[0]
    for station in simulator.layout.stations_m[:2]:
        assert np.linalg.norm(path - station, axis=1).min() < 1e-6


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,lat,lon\n0,13.40,52.52\n9,13.41,52.53\n", "swapped"),
        ("time,x,y\n01/02/2024 10:00,0,0\n", "row 2, column 'time'"),
        ("time,x,y\n45365.41666,0,0\n45365.41672,9,9\n", "spreadsheet's day number"),
        ("time(min),x,y\n0,0,0\n1,9,9\n", "is in min"),
        ("x,y\n0,0\n", "needs a column `time`"),
        ("time,x,y\n0,0,0\n1e9,1,1\n", "limit"),
        ("car,time,x,y\na,0,0,0\nb,0,9,9\na,1,1,1\nb,1,8,8\n", "repeats a time"),
        ("car,time,x,y\na,0,0,0\na,1,1,1\nb,2,9000,9000\nb,3,9001,9001\n", "row 4.* m/s"),
    ],
)
def test_bad_tracks_are_refused_by_name(text, message, tmp_path):
    files = {
        "sites.file": written(tmp_path / "s.csv", MASTS),
        "mobility.file": written(tmp_path / "t.csv", text),
    }
    with pytest.raises(UserError, match=f"mobility.file: .*{message}"):
        city(**files)
