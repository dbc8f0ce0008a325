import numpy as np
import pytest

from fedslice.common.errors import UserError
from fedslice.envs.loading import load_scenario
from fedslice.envs.radio.gains import UNHEARD_DB
from fedslice.envs.radio.models import channel_of
from fedslice.envs.randomness import Draws, Purpose, episodes_for
from fedslice.envs.sites.layout import lay_out
from fedslice.scripts.workflows.access.coverage import access_coverage

# The sites' file moves the origin, and the gains must move with it.
SITES = "x,y\n1000,2000\n1400,2000\n"
GAINS = """x,y,station,gain_db
1000,2000,0,-70
1000,2000,0,-72
1030,2000,0,-80
1001,2000,1,-110
1400,2000,1,-60
1430,2000,1,
"""


def loss_db(tmp_path, gains, east_of_first_site_m=(0,)):
    (tmp_path / "sites.csv").write_text(SITES)
    (tmp_path / "gains.csv").write_text(gains)
    (tmp_path / "s.yaml").write_text(
        "preset: streets\nsites: {file: sites.csv}\nradio: {file: gains.csv, own_variation_db: 0}"
    )
    scenario = load_scenario(tmp_path / "s.yaml", {"devices": len(east_of_first_site_m)})
    layout = lay_out(scenario)
    position_m = layout.sites_m[0] + np.outer(east_of_first_site_m, [1, 0])
    link_loss = channel_of(scenario, layout).start(Draws(episodes_for(Purpose.TEST, 1)))
    return link_loss(position_m[None], np.zeros((1, len(position_m))))[0]


def test_a_files_gains_hold_near_their_points_and_nowhere_else(tmp_path):
    found = loss_db(tmp_path, GAINS, [0, 30, 200, 410, 425])
    expected = [[71, 110], [80, 110], [UNHEARD_DB] * 2, [UNHEARD_DB, 60], [UNHEARD_DB] * 2]
    np.testing.assert_allclose(found, expected, atol=1e-3)
    assert found.dtype == np.float32


def test_between_two_points_the_nearer_counts_more(tmp_path):
    gains = "x,y,station,path_loss (dB)\n1000,2000,0,70\n1030,2000,0,80\n1000,2000,1,99\n"
    np.testing.assert_allclose(loss_db(tmp_path, gains, [10, 15])[:, 0], [72, 75], atol=1e-3)


def test_a_grid_of_the_papers_law_gives_the_papers_coverage(tmp_path):
    settings = {"radio.shadowing_db": 0, "radio.own_variation_db": 0}
    grid_m = np.mgrid[0:1061:10, 0:1061:10].reshape(2, -1).T
    rows = [
        f"{x},{y},{station},{34 + 40 * np.log10(max(np.hypot(x - east, y - north), 10)):.3f}"
        for station, (east, north) in enumerate(load_scenario("paper").sites.positions_m)
        for x, y in grid_m
    ]
    (tmp_path / "grid.csv").write_text("\n".join(["x,y,station,loss_db", *rows]))
    found = access_coverage("paper", overrides=settings | {"radio.file": tmp_path / "grid.csv"})
    expected = access_coverage("paper", overrides=settings)
    assert found.sinr_db == pytest.approx(expected.sinr_db, abs=0.3)


@pytest.mark.parametrize(
    ("gains", "message"),
    [
        (GAINS.replace(",1,-60", ",2,-60"), "row 6, column 'station'.* 0 to 1"),
        (GAINS.replace("-80", "80"), "row 4, column 'gain_db'.* below -1"),
        ("x,y,station,gain\n1000,2000,0,1e-9\n", "must be in dB"),
        (GAINS.replace("gain_db", "gain (dBm)"), "dBm"),
        ("x,y,station,gain\n1000,2000,0,\n", "column 'gain' is empty"),
        (GAINS.replace("gain_db", "rsrp"), "needs one column gain_db or loss_db"),
        (GAINS.replace("station", "pci"), "no column 'station'"),
        (GAINS.replace("x,y", "y,x"), "no point in the area"),
        ("lat,lon,station,loss_db\n52.5,13.4,0,90\n", "is in degrees, so sites.file must be"),
    ],
)
def test_bad_gains_are_refused_by_name(gains, message, tmp_path):
    with pytest.raises(UserError, match=f"radio.file: .*{message}"):
        loss_db(tmp_path, gains)
