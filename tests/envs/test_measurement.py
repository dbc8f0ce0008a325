"""What devices measure: how wrong, how late, and how it is filtered."""

import itertools

import numpy as np
import pytest

from fedslice.envs.loading import load_scenario
from fedslice.envs.measurement import filter_weight
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator

EPISODES = episodes_for(Purpose.TEST, 1)


def test_a_slot_is_decided_on_the_slot_before_with_the_stated_errors():
    course = list(itertools.islice(Simulator(load_scenario("streets")).course(EPISODES), 30))
    errors = [
        (
            measured.loss_db - before.loss_db,
            measured.position_m - before.position_m,
            measured.velocity_mps - (before.position_m - earlier.position_m) / 0.5,
        )
        for (earlier, _), (before, _), (_, measured) in zip(
            course, course[1:], course[2:], strict=False
        )
    ]
    for error, spread in zip(zip(*errors, strict=True), (1.2, 3, 0.5), strict=True):
        assert np.std(error) == pytest.approx(spread, rel=0.03)
        assert abs(np.mean(error)) < 0.03 * spread


@pytest.mark.parametrize("filter_k", [0, 1, 4, 11])
def test_a_slot_weighs_as_much_as_its_samples_of_200_ms(filter_k):
    filtered, weight = 0.0, 1 / 2 ** (filter_k / 4)  # TS 38.331, 5.5.3.2
    for _ in range(5):
        filtered = (1 - weight) * filtered + weight
    assert filter_weight(filter_k, slot_s=1) == pytest.approx(filtered)


def test_devices_believe_the_filtered_loss_and_forget_it_over_an_outage():
    outage = {"stations": [3], "start_slot": 4, "end_slot": 7}
    scenario = load_scenario("streets", {"devices": 5, "slot_s": 0.2, "outages": [outage]})
    simulator = Simulator(scenario)
    expected_db, unheard = simulator.reset(EPISODES, filter_k=8).measurement.loss_db, []
    for slot in range(1, 12):
        simulator.step(np.zeros((1, 5), dtype=int))
        seen = simulator.observation
        measured_db = seen.measurement.loss_db
        expected_db = np.where(
            np.isinf(expected_db), measured_db, 0.75 * expected_db + 0.25 * measured_db
        )
        np.testing.assert_allclose(seen.conditions.loss_db, expected_db, rtol=1e-5)
        if (seen.conditions.sinr[..., 3] == 0).all():
            unheard.append(slot)
    assert unheard == [5, 6, 7]
