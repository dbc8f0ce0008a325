import numpy as np
import pytest

from fedslice.federation.access import horizontal
from fedslice.federation.access.horizontal import MaskedSum, average_by_service, plain_sum

SERVICES = np.array([0, 1, 0, 1, 2])
WEIGHTS = np.array([[1.0, 2], [10, 20], [5, 6], [30, 40], [7, 7]])


@pytest.mark.parametrize("add", [plain_sum, MaskedSum()])
def test_the_mean_is_per_service_and_weighted_by_data(add):
    averaged = average_by_service(WEIGHTS, SERVICES, np.array([1, 2, 3, 2, 0]), add)
    np.testing.assert_allclose(averaged, [[4, 5], [20, 30], [4, 5], [20, 30], [7, 7]])


@pytest.mark.parametrize("add", [plain_sum, MaskedSum()])
@pytest.mark.parametrize("fault", [np.nan, np.inf, 1e30])
def test_a_diverged_device_is_mended_and_spoils_no_other(add, fault):
    weights = WEIGHTS.copy()
    weights[0, 1] = fault
    np.testing.assert_allclose(
        average_by_service(weights, SERVICES, np.ones(5, int), add)[[0, 2]], [[5, 6]] * 2
    )


def test_the_stations_see_only_masked_weights(monkeypatch):
    seen, add_words = [], horizontal.add_words
    monkeypatch.setattr(
        horizontal, "add_words", lambda messages: seen.extend(messages) or add_words(seen)
    )
    total = MaskedSum()(np.arange(4), np.zeros((4, 50)))
    np.testing.assert_array_equal(total, 0)
    assert np.count_nonzero(seen) == 200
