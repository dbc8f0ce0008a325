import numpy as np
import pytest

from fedslice.common.errors import UserError
from fedslice.envs.loading import load_scenario
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.federation.amf_waits import with_predicted_waits
from fedslice.federation.latency.joining import open_federation
from fedslice.federation.latency.model import load_model
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.synthetic import write_synthetic_amf
from fedslice.federation.latency.training import train


@pytest.fixture(scope="module")
def model_folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("amf")
    write_synthetic_amf(folder / "amf.csv", rows=12_000)
    with open_federation(
        Data((folder / "amf.csv",), preset="amf", slices=2), in_process=True
    ) as opened:
        train(*opened, Settings(rounds=300)).save(folder / "model")
    return folder / "model"


def scenario_with(model_folder, **amf):
    return load_scenario("paper", {"registration": {"model": model_folder, "slices": [amf]}})


def test_waits_are_the_models_up_to_the_load_that_was_measured(model_folder):
    scenario = scenario_with(
        model_folder, limits={"cpu_limit": "500m", "ram_limit": "1Gi"}, background_load=50
    )
    (amf,) = with_predicted_waits(scenario).registration.slices
    sizing, most = load_model(model_folder).sizing, 50 + len(amf.wait_s)
    points = np.array([[0.5, 1024, load] for load in (51, most, most + 1)])
    np.testing.assert_allclose(
        [amf.wait_s[0], amf.wait_s[-1]], sizing.predict(points[:2]), rtol=1e-5
    )
    assert sizing.covers(points).tolist() == [True, True, False]


@pytest.mark.parametrize(
    ("amf", "message"),
    [
        ({"limits": {"cpu_limit": 1}}, "limits must give cpu_limit and ram_limit"),
        ({"limits": {"cpu_limit": 64, "ram_limit": 1024}}, "nothing was measured"),
        (
            {"limits": {"cpu_limit": 1, "ram_limit": 1024}, "background_load": 9000},
            "nothing was measured",
        ),
    ],
)
def test_limits_that_the_model_cannot_speak_for_are_refused(model_folder, amf, message):
    with pytest.raises(UserError, match=f"registration.slices.0: {message}"):
        with_predicted_waits(scenario_with(model_folder, **amf))


def test_devices_see_the_wait_and_requests_past_the_range_queue():
    settings = {
        "devices": 3,
        "area_m": [20, 20],
        "sites.positions_m": [[10, 10]],
        "slices": [{"core_delay_ms": 5, "rate_mbps": 10}],
        "registration.slices": [{"wait_s": [2, 3]}],
    }
    simulator = Simulator(load_scenario("paper", settings))
    simulator.reset(episodes_for(Purpose.TEST, 1))
    expected, served = [], []
    for _ in range(6):
        expected.append(sorted(simulator.observation.candidates.wait_slots[0, :, 1]))
        served.append(simulator.step(np.ones((1, 3), int)).served.sum())
    assert served == [0, 0, 0, 2, 2, 3]  # two at once take 3 s, and then the third alone takes 2
    assert [waits[0] for waits in expected] == [2, 2, 1, 0, 0, 0]
    assert [waits[2] for waits in expected[-2:]] == [1, 0]
