import numpy as np
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.inspection import partial_dependence as scikit_learns

from fedslice.explain.latency.methods.pdp import interaction_share, partial_dependence


@pytest.mark.parametrize("features", [(1,), (2, 0)])
def test_it_equals_scikit_learns(black_box, features):
    rows = np.random.default_rng(0).integers(9, size=(400, 4)).astype(float)
    forest = RandomForestRegressor(5, random_state=0).fit(rows, rows.prod(axis=1))
    grids = {feature: np.linspace(0, 8, 4 + feature) for feature in features}
    theirs = scikit_learns(forest, rows, features, custom_values=grids, method="brute")
    ours = partial_dependence(black_box(forest.predict), rows, grids)
    np.testing.assert_allclose(ours, theirs["average"][0])


def test_a_sum_has_no_interaction_and_a_centred_product_nothing_else():
    values, shares = np.array([-1.0, 0.0, 3.0]), np.array([0.6, 0.2, 0.2])
    weights = np.outer(shares, shares)
    assert interaction_share(np.add.outer(values, values**2), weights) == pytest.approx(0)
    assert interaction_share(np.outer(values, values), weights) == pytest.approx(1)
