import numpy as np
import pytest
from scipy.spatial import KDTree

from fedslice.common.errors import UserError
from fedslice.common.settings import parse_assignments
from fedslice.envs.loading import PRESETS, load_scenario, scenario_yaml
from fedslice.envs.simulator import Simulator


@pytest.mark.parametrize("preset", PRESETS)
def test_a_printed_scenario_loads_again_as_windows_would_save_it(preset, tmp_path):
    scenario, path = load_scenario(preset), tmp_path / "mine.yaml"
    path.write_text(scenario_yaml(scenario), encoding="utf-8-sig", newline="\r\n")
    assert load_scenario(path) == scenario


def test_overrides_reach_into_sections_and_lists():
    changes = ["devices=7", "radio.model=umi", "slices.1.core_mbps=1e2", "handoff_cost={both: 9}"]
    scenario = load_scenario("costly-handoff", parse_assignments(changes))
    assert (scenario.devices, scenario.radio.model, scenario.slices[1].core_mbps) == (7, "umi", 100)
    assert scenario.handoff_cost.model_dump() == {"slice": 2, "station": 6, "both": 9}


def test_paths_in_a_file_start_from_its_folder(tmp_path):
    (tmp_path / "mine.yaml").write_text("preset: city\nsites: {file: masts.csv}\n")
    assert load_scenario(tmp_path / "mine.yaml").sites.file == tmp_path / "masts.csv"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ("device=5", "device: unknown key"),
        ("radio.modle=umi", "radio.modle: unknown key"),
        ("devices=0", "devices: .*greater than"),
        ("devices=yes", "devices: .*number"),
        ("devices=1000000000", "devices: .*100000"),
        ("devices.x=1", "devices.x: no such key"),
        ("slices.9.rate_mbps=1", "slices.9.rate_mbps: no such key"),
        ("slot_s=.nan", "slot_s: .*finite"),
        ("mobility.speed_mps=[9, 1]", "mobility.speed_mps: expected .lowest, highest"),
        (
            "slices.2.bandwidth_mhz=[0, 0, 0, 0]",
            "slices.2.bandwidth_mhz: the slice is on no station",
        ),
        ("slices.2.bandwidth_mhz=[1, 1]", "slices.2.bandwidth_mhz: 2 values for 4 stations"),
        ("slices.2.bandwidth_mhz=[9, 0, 0, 0]", "station 0 adds up to 22.6"),
        ("services.2.demand_mbps=[11, 12]", "services.2: no slice can carry 'broadband'"),
        ("services.0.delay_budget_ms=[5, 10]", "services.0: no slice can carry"),
        ("handoff_cost.both=1", "handoff_cost: `both` must cost at least"),
        ("outages=[{stations: [4], start_slot: 1, end_slot: 2}]", "outages.0.stations: .* 0 to 3"),
        ("sites.file=nowhere.csv", "sites.file: cannot read .*nowhere.csv"),
        ("registration={slices: [{limits: {cpu: 1}}]}", "registration: without a model"),
        ("sites.count=9", "sites: .*a count with the layout"),
        ("devices", "KEY=VALUE"),
    ],
)
def test_a_mistake_is_named_by_its_key(change, message):
    with pytest.raises(UserError, match=message):
        Simulator(load_scenario("paper", parse_assignments([change])))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "key: value"),
        ("devices: [", "line 1"),
        ("devices: 5\ndevices: 6", "'devices' is set twice"),
    ],
)
def test_a_broken_file_is_named(text, message, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UserError, match=f"(?s)mine.yaml.*{message}"):
        load_scenario(tmp_path / "mine.yaml")


def test_the_spread_rule_shares_each_station_among_four_of_five_slices():
    network = Simulator(load_scenario("city")).network
    np.testing.assert_array_equal(
        np.sort(network.bandwidth_mhz, axis=0).T, [[0, 25, 25, 25, 25]] * 125
    )
    np.testing.assert_allclose(network.core_mbps, 4 * 25 * 100)


def test_hexagonal_stations_are_equally_far_from_their_neighbours():
    layout = Simulator(load_scenario("city", {"sites.layout": "hexagonal"})).layout
    distances, _ = KDTree(layout.stations_m).query(layout.stations_m, 7)
    assert len(layout.stations_m) == 125
    assert ((layout.stations_m > 0) & (layout.stations_m < layout.area_m)).all()
    np.testing.assert_allclose(distances[:, 1], distances[0, 1])
    assert np.isclose(distances[:, 6], distances[0, 1]).mean() > 0.5


def test_a_new_layout_replaces_the_former_and_none_is_ignored():
    two = {"sites.positions_m": [[0, 0], [900, 0]]}
    with pytest.raises(UserError, match="positions_m needs `listed`"):
        load_scenario("city", two)
    assert (
        len(Simulator(load_scenario("city", two | {"sites.layout": "listed"})).layout.stations_m)
        == 2
    )
    assert len(Simulator(load_scenario("paper", {"sites.layout": "random"})).layout.stations_m) == 4
