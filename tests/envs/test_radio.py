import numpy as np
import pytest

from fedslice.envs.radio.channel import Channel, CorrelatedField, sinr_of
from fedslice.envs.radio.path_loss import URBAN_MODELS
from fedslice.envs.radio.settings import Radio
from fedslice.envs.randomness import Draws, Purpose, episodes_for

DISTANCES_M = np.array([10.0, 100, 500, 1000])

# TR 38.901 tables 7.4.1-1 and 7.4.2-1 at 3.5 GHz: in sight, blocked, and the chance of sight.
REFERENCE = {
    "uma": (
        [69.840, 83.138, 98.269, 109.412],
        [79.415, 103.038, 129.916, 141.666],
        [1, 0.3477, 0.0363, 0.0180],
    ),
    "umi": (
        [66.761, 85.314, 107.114, 119.153],
        [73.457, 104.644, 129.265, 139.889],
        [1, 0.2310, 0.0360, 0.0180],
    ),
}


def draws():
    return Draws(episodes_for(Purpose.TEST, 1))


@pytest.mark.parametrize("name", REFERENCE)
def test_path_loss_matches_the_standard(name):
    model, (in_sight, blocked, chance) = URBAN_MODELS[name], REFERENCE[name]
    np.testing.assert_allclose(model.path_loss_db(DISTANCES_M, True, 3.5), in_sight, atol=0.001)
    np.testing.assert_allclose(model.path_loss_db(DISTANCES_M, False, 3.5), blocked, atol=0.001)
    np.testing.assert_allclose(model.sight_probability(DISTANCES_M), chance, atol=1e-4)


@pytest.mark.parametrize(
    ("model", "mean_db", "variance"),
    [
        ("paper", 34 + 80, 64),
        # A mixture of the two states, at 100 m.
        (
            "umi",
            0.231 * 85.314 + 0.769 * 104.644,
            0.231 * 16 + 0.769 * 7.82**2 + 0.231 * 0.769 * 19.33**2,
        ),
    ],
)
def test_the_channel_has_the_mean_and_spread_of_its_model(model, mean_db, variance):
    devices = 40_000
    channel = Channel(Radio(model=model), np.zeros((1, 2)), devices, draws())
    loss_db = channel.loss_db(np.tile([60.0, 80.0], (1, devices, 1)), np.full((1, devices), 7.0))
    assert loss_db.mean() == pytest.approx(mean_db, abs=0.2)
    assert loss_db.var() == pytest.approx(variance, rel=0.03)


def test_shadowing_decorrelates_with_distance():
    field = CorrelatedField(40_000, 1, draws())
    before = field.advance(np.zeros(1), 50).copy()
    for _ in range(5):
        after = field.advance(np.full(1, 10.0), 50)
    assert np.corrcoef(before.ravel(), after.ravel())[0, 1] == pytest.approx(np.exp(-1), abs=0.02)
    assert after.std() == pytest.approx(1, abs=0.02)


def test_sinr_counts_every_other_station_that_is_up():
    received_mw = 10 ** ((47 - np.array([120.0, 130.0])) / 10)
    noise_mw = 10 ** (-174 / 10) * 20e6
    found = sinr_of(np.array([120.0, 130.0, 100.0]), np.array([True, True, False]), Radio())
    np.testing.assert_allclose(
        found, [*(received_mw / (received_mw[::-1] + noise_mw)), 0], rtol=1e-9
    )
