import itertools

import numpy as np
import pytest

from fedslice.common.shapley import shapley_values


@pytest.mark.parametrize("players", [1, 2, 3, 5])
def test_values_match_enumerating_every_order_and_sum_to_the_whole(players):
    worth = np.random.default_rng(players).normal(size=(4, 2**players))
    orders = list(itertools.permutations(range(players)))
    expected = np.zeros((4, players))
    for order in orders:
        joined = 0
        for player in order:
            expected[:, player] += worth[:, joined | 1 << player] - worth[:, joined]
            joined |= 1 << player

    values = shapley_values(worth)

    np.testing.assert_allclose(values, expected / len(orders), atol=1e-12)
    np.testing.assert_allclose(values.sum(axis=1), worth[:, -1] - worth[:, 0], atol=1e-12)
