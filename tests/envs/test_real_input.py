import gzip
import itertools
import json
import zipfile

import numpy as np
import pandas as pd
import pytest
from pyproj import Geod
from scipy.spatial.distance import pdist

from fedslice.common.errors import UserError
from fedslice.envs.loading import load_scenario
from fedslice.envs.mobility.tracks import read_tracks
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.envs.sites.layout import lay_out

MASTS = "name,latitude,longitude\na,52.52,13.40\nb,52.53,13.41\nc,52.51,13.43\n"
CELLS = [(13.40, 52.52), (13.40, 52.52), (13.41, 52.53), (13.43, 52.51)]  # two on one mast
OPENCELLID = "".join(
    f"LTE,262,1,7,{n},0,{lon},{lat},900,3,1,1,1,0\n" for n, (lon, lat) in enumerate(CELLS)
)

SUMO_XML = """<?xml version="1.0"?>
<!-- written by SUMO -->
<fcd-export>
  <timestep time="0.00"/>
  <timestep time="1.00"><vehicle id="a" x="300.00" y="200.00"/>
    <person id="a" x="400" y="90"/></timestep>
  <timestep time="2.00"><vehicle id="a" x="312.00" y="200.00"/>
    <person id="a" x="400" y="91"/></timestep>
</fcd-export>
"""
SUMO_CSV = """timestep_time;vehicle_id;vehicle_x;vehicle_y;person_id;person_x;person_y
0.00;;;;;;
1.00;a;300.00;200.00;;;
1.00;;;;a;400.00;90.00
2.00;a;312.00;200.00;;;
2.00;;;;a;400.00;91.00
"""
SUMO_TRACKS_M = [[[300, 200], [312, 200]], [[400, 90], [400, 91]]]


def geojson(*geometries, **members):
    features = [{"type": "Feature", "properties": None, "geometry": each} for each in geometries]
    return json.dumps({"type": "FeatureCollection", "features": features} | members)


def tracks_m(path, **overrides):
    """Each track of a file as it lies in the area, with a point a second."""
    scenario = load_scenario("city", {"mobility.file": path, **overrides})
    found = read_tracks(path, scenario.mobility, 1, lay_out(scenario))
    return np.split(found.points_m, found.first[1:])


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


@pytest.mark.slow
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
        (
            "sites.geojson",
            geojson(
                {"type": "Point", "coordinates": CELLS[0]},
                {"type": "MultiPoint", "coordinates": [[*cell, 35] for cell in CELLS[2:]]},
            ),
        ),
        ("gis.csv", MASTS.replace("latitude,longitude", "Y,X")),
        ("units.csv", MASTS.replace("latitude,longitude", "Latitude (deg),Longitude (°)")),
    ],
)
def test_other_spellings_of_a_site_table_give_the_same_stations(name, text, tmp_path):
    clean = city(**{"sites.file": written(tmp_path / "clean.csv", MASTS)}).layout.stations_m
    found = city(**{"sites.file": written(tmp_path / name, text)}).layout.stations_m
    np.testing.assert_allclose(found, clean, atol=1e-6)


@pytest.mark.parametrize(
    "text", ["x,y\n328971 m,5000 m\n329.471 km,5000 m\n", "x (km),y_km\n328.971,5\n329.471,5\n"]
)
def test_lengths_are_read_in_their_units(text, tmp_path):
    layout = city(**{"sites.file": written(tmp_path / "s.csv", text)}).layout
    np.testing.assert_allclose(layout.sites_m, [[50, 50], [550, 50]])


def test_one_network_is_chosen_from_opencellid_and_a_mast_is_one_site(tmp_path, caplog):
    cells = [  # 0.0001 degrees of latitude are 11 m
        ("LTE", "01", 52.5200),
        ("LTE", "01", 52.5202),
        ("NR.", "1.0", 52.5204),
        ("LTE", "01", 52.5300),
        ("GSM", "01", 52.5400),
        ("LTE", "02", 52.5500),
    ]
    rows = "".join(f"{radio},262,{net},7,1,0,13.4,{lat},9,3,1,1,1,0\n" for radio, net, lat in cells)
    sites = {"file": written(tmp_path / "262.csv", rows), "radio": ["lte", "NR"], "net": 1}
    assert pdist(city(sites=sites).layout.sites_m) == pytest.approx([0.0098 * 111_277], abs=1)
    assert "sites.radio leaves out GSM (1 of the rows)" in caplog.text
    assert len(city(sites=sites | {"mast_m": 0, "mcc": None}).layout.sites_m) == 4
    with pytest.raises(UserError, match=r"sites.mcc is 505, .* only 262 \(5 of the"):
        city(sites=sites | {"mcc": 505})


@pytest.mark.parametrize("key", ["sites.file", "radio.file", "mobility.file"])
def test_the_home_of_an_unknown_user_is_refused(key, tmp_path):
    with pytest.raises(UserError, match=f"{key}: there is no home folder ~no-such-user"):
        city(**{key: "~no-such-user/x"})
    with pytest.raises(UserError, match="no home folder"):
        load_scenario(written(tmp_path / "s.yaml", f"preset: city\n{key}: ~no-such-user/x"))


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
        ("x (ft),y (ft)\n1,2\n", None, "x .ft."),
        (OPENCELLID + OPENCELLID.replace("LTE", "GSM"), None, r"sites.radio .* GSM \(4 of the"),
        (OPENCELLID + OPENCELLID.replace("262,1", "262,3"), None, r"sites.net .* 3 \(4 of the"),
        ('{"type": "Topology"}', None, "is JSON, but no GeoJSON"),
        ('{"type": "Point", "coordinates": [1', None, "damaged JSON"),
        ('{"type": "Point", "coordinates": [1]}', None, "damaged GeoJSON"),
        (geojson({"type": "LineString", "coordinates": []}), None, "feature 1: .*LineString"),
        (geojson(crs={"properties": {"name": "EPSG:3857"}}), None, "EPSG:3857"),
        ("<?xml version='1.0'?><kml/>", None, "is XML"),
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


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("FCD.CSV", SUMO_CSV.upper()),
        ("fcd.xml", SUMO_XML),
        ("fcd.xml.gz", SUMO_XML),
        ("fcd.csv", SUMO_CSV),
    ],
)
def test_sumo_tracks_keep_their_place(name, text, tmp_path):
    path = written(tmp_path / name, text)
    np.testing.assert_array_equal(tracks_m(path), SUMO_TRACKS_M)
    files = {
        "mobility.file": path,
        "sites.file": written(tmp_path / "s.csv", "x,y\n300,200\n500,0\n"),
    }
    simulator = city(**files)
    from_site_m = (paths_m(simulator, 4) - simulator.layout.sites_m[0]).reshape(-1, 2)
    assert set(map(tuple, from_site_m)) == {(0, 0), (12, 0), (100, -110), (100, -109)}


def test_a_teleport_ends_a_sumo_track(tmp_path):
    text = SUMO_CSV + "3.00;a;1900.00;200.00;;;\n4.00;a;1905.00;200.00;;;\n"
    found = tracks_m(written(tmp_path / "fcd.csv", text))
    np.testing.assert_array_equal(found[:2], [SUMO_TRACKS_M[0], [[1900, 200], [1905, 200]]])


def test_bolognas_traffic_loads_as_it_is(real_data, caplog):
    path = real_data("street-traffic/bologna-acosta.fcd.xml.gz")
    found = tracks_m(path, area_m=[1000, 1000])
    assert "outside the area of 1000 x 1000 m" in caplog.text
    assert len(found) == 573
    assert found[0][0].tolist() == pytest.approx([1523.53, 748.28])


WALK = [("2024-05-01T10:00:00Z", 52.52, 13.40), ("2024-05-01T10:02:00Z", 52.53, 13.41)]
GPX = '<gpx xmlns="http://www.topografix.com/GPX/1/1"><trk><trkseg>{}</trkseg></trk></gpx>'


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        (
            GPX.format(
                "".join(f'<trkpt lat="{y}" lon="{x}"><time>{t}</time></trkpt>' for t, y, x in WALK)
            ),
            {},
        ),
        (
            geojson(
                features=[
                    {
                        "properties": {"time": t},
                        "geometry": {"type": "Point", "coordinates": [x, y]},
                    }
                    for t, y, x in WALK
                ]
            ),
            {},
        ),
        ("t;Y;X\n" + "".join(f"{t};{y};{x}\n" for t, y, x in WALK), {}),
        (
            "Timestamp,Latitude,Longitude,SNR\n"
            "2024.05.01_10.00.00,52.52,13.40,-\n2024.05.01_10.02.00,52.53,13.41,7\n",
            {},
        ),
        ("time(min),lat,lon\n3,52.52,13.40\n5,52.53,13.41\n", {}),
        ("time,lat,lon\n1714557600000000,52.52,13.40\n1714557720000000,52.53,13.41\n", {}),
        (
            "time,seen,north,east\n7,0,52.52,13.40\n7,120,52.53,13.41\n",
            {"time": "seen", "latitude": "north", "longitude": "east"},
        ),
    ],
)
def test_each_format_gives_the_walk_from_one_site_to_the_next(text, columns, tmp_path):
    sites = {"sites.file": written(tmp_path / "s.csv", MASTS)}
    (track,) = tracks_m(written(tmp_path / "walk", text), **sites, **{"mobility.columns": columns})
    assert len(track) == 121
    np.testing.assert_allclose(track[[0, -1]], city(**sites).layout.sites_m[:2], atol=1e-6)


def test_tracks_in_degrees_may_be_moved_to_any_network(tmp_path):
    path = written(tmp_path / "t.csv", "time,lat,lon\n0,52.52,13.40\n60,52.53,13.40\n")
    (track,) = tracks_m(path, **{"mobility.keep_place": False})
    np.testing.assert_allclose(track[-1] - track[0], [0, 1112.8], atol=0.1)


@pytest.mark.parametrize(
    ("named", "lengths"), [([], [11, 11, 21]), ("vehicle_id", [31, 21]), ("line", [31, 21])]
)
def test_bus_positions_give_a_track_for_each_trip_unless_told_otherwise(named, lengths, tmp_path):
    text = (
        "id,vehicle_id,trip_id,line,timestamp,x,y\n"
        "1,7,100,a,0,0,0\n2,7,100,a,10,50,0\n3,7,101,a,20,90,0\n4,7,101,a,30,20,0\n"
        "5,8,102,A,0,0,70\n6,8,102,A,20,0,170\n"
    )
    found = tracks_m(written(tmp_path / "bus.csv", text), **{"mobility.columns.id": named})
    assert list(map(len, found)) == lengths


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
        ("time,x,y\n0,2.351,48.851\n9,2.352,48.852\n", "x and y seem to be degrees"),
        ("time,x,y\n01/02/2024 10:00,0,0\n", "row 2, column 'time'"),
        ("time,x,y\n45365.41666,0,0\n45365.41672,9,9\n", "spreadsheet's day number"),
        ("time(fortnights),x,y\n0,0,0\n1,9,9\n", "fortnights"),
        ("time,x,y\n20240331140509,0,0\n20240331140609,9,9\n", "is no Unix time"),
        ("id,time,x,y\nvan,0,0,0\nvan,1,9,9\nVan,2,18,18\n", "row 4.*'Van' differs from 'van'"),
        ("id,time,x,y\nvan,0,0,0\nvan,1,9,9\n,2,18,18\n", "row 4, column 'id' is empty"),
        (SUMO_XML, "is in metres, so sites.file must be as well, unless mobility.keep_place"),
        ("id,time,x,y\nmy van,0,0,0\nmy van,1,9,9\nmy\xa0van,2,9,9\n", "only in case or spacing"),
        ("time,x,y\n0,0,0\n1,500,0\n9,5,0\n10,505,0\n18,9,0\n", "row 3 turns back"),
        ("<?xml version='1.0' encoding='unheard-of'?><gpx/>", "damaged XML"),
        (SUMO_XML[:-20], "damaged XML"),
        ("<?xml version='1.0'?><kml/>", "XML of the kind <kml>"),
        ("<gpx><wpt lat='1' lon='2'/></gpx>", "holds no points of tracks"),
        ("<gpx><trk><trkseg><trkpt lat='1' lon='2'/></trkseg></trk></gpx>", "'time' is empty"),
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
