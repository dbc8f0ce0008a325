import re
import runpy
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread
from scipy.spatial.distance import cdist

from fedslice.common.errors import UserError
from fedslice.envs.coverage import reception_over_ground
from fedslice.envs.loading import load_scenario
from fedslice.envs.radio.geometry import offsets_m
from fedslice.envs.sites.layout import lay_out
from fedslice.scripts.workflows.access.coverage import access_coverage


@pytest.fixture
def worst_miss_db(real_data):
    """How far coupling loss or SINR lies from the mean of 3GPP's companies at 5, 50 or 95%."""
    table = pd.read_csv(real_data("calibration/r1_165974_6ghz.csv"), index_col=[0, 1])

    def miss(preset, name, overrides=None):
        found, theirs = access_coverage(preset, overrides=overrides), table.loc[name]
        return max(
            abs(difference)
            for p in (5, 50, 95)
            for difference in (
                found.coupling_loss_db[str(100 - p)] + theirs["coupling_gain_db_mean"][p],
                found.sinr_db[str(p)] - theirs["sinr_db_mean"][p],
            )
        )

    return miss


@pytest.mark.parametrize(("preset", "name"), [("3gpp-uma", "UMa-6GHz"), ("3gpp-umi", "UMi-6GHz")])
def test_the_calibration_presets_match_3gpps_curves(preset, name, worst_miss_db):
    assert worst_miss_db(preset, name) < 1.5


@pytest.mark.parametrize("fault", [{"radio.noise_figure_db": 0}, {"radio.indoor_share": 0.5}])
def test_the_calibration_notices_a_wrong_assumption(fault, worst_miss_db):
    assert worst_miss_db("3gpp-uma", "UMa-6GHz", fault) > 1.5


def test_the_manual_quotes_what_the_calibration_example_prints(real_data, tmp_path, capsys):
    root = Path(__file__).parents[2]
    main = runpy.run_path(root / "examples" / "calibration.py")["main"]
    main(real_data("calibration/r1_165974_6ghz.csv"), tmp_path / "calibration.png")
    printed, quoted = (
        np.array(re.findall(r"(-?[\d.]+) \(([+-][\d.]+)\)", text), dtype=float)
        for text in (capsys.readouterr().out, (root / "docs" / "radio.md").read_text())
    )
    assert printed.shape == (12, 2)
    np.testing.assert_allclose(printed, quoted, atol=0.11)


@pytest.mark.parametrize("count", [7, 19, 37])
def test_with_wrap_around_every_site_is_surrounded_as_the_middle_one_is(count):
    layout = lay_out(load_scenario("3gpp-uma", {"sites.count": count}))
    around_middle_m = np.sort(cdist(layout.sites_m[:1], layout.sites_m)[0])
    np.testing.assert_allclose(around_middle_m[1:7], 500)
    each_site = np.arange(count).repeat(count).reshape(count, count)
    found_m = offsets_m(layout.sites_m, each_site, layout.sites_m, layout.copies_m)
    apart_m = np.sort(np.hypot(*found_m).T)
    np.testing.assert_allclose(apart_m, [around_middle_m] * count, atol=0.01)


def test_the_map_of_the_papers_channel_follows_its_law():
    scenario = load_scenario("paper", {"area_m": [1200, 600]})
    layout = lay_out(scenario)
    ground = reception_over_ground(scenario, layout, seed=0)
    assert ground.station.shape == (120, 240)
    distance_m = np.hypot(*(layout.sites_m - (1002.5, 102.5)).T)
    assert ground.station[20, 200] == distance_m.argmin()
    assert ground.coupling_loss_db[20, 200] == pytest.approx(34 + 40 * np.log10(distance_m.min()))


def test_a_picture_is_drawn_and_never_replaces_a_file_unasked(tmp_path):
    picture = tmp_path / "coverage.png"
    picture.write_text("mine")
    with pytest.raises(UserError, match="already exists"):
        access_coverage("paper", out=picture)
    with pytest.raises(UserError, match=r"must end in \.png"):
        access_coverage("paper", out=tmp_path / "coverage.csv")
    assert picture.read_text() == "mine"
    found = access_coverage("paper", out=str(picture), force=True)
    assert imread(picture).std() > 0.1
    assert f"{found.sinr_db['50']:.1f}".removesuffix(".0") in repr(found)


def test_the_command_prints_percentiles_that_follow_the_power(fedslice):
    quiet = ("access", "coverage", "3gpp-umi", "--set", "radio.power_dbm=-30")
    found = fedslice.json(*quiet)
    noise_dbm = -174 + 10 * np.log10(20e6) + 9
    assert found["sinr_db"]["5"] == pytest.approx(
        -30 - found["coupling_loss_db"]["95"] - noise_dbm, abs=0.01
    )
