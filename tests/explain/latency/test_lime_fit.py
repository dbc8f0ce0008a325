import numpy as np
import pytest

from fedslice.explain.latency.methods.lime_fit import FeatureRanges, local_fit

SPREAD = FeatureRanges(
    np.array([1.0, 10.0, 0.0]), np.array([-9.0, -90.0, 5.0]), np.array([9.0, 90.0, 5.0])
)


def test_slopes_have_the_sign_and_size_of_the_derivative():
    fit = local_fit(lambda x: x[:, 0] ** 2 - 0.3 * x[:, 1], np.array([4.0, 0.0, 5.0]), SPREAD)
    np.testing.assert_allclose(fit.effects, [8, -3, 0], rtol=0.02, atol=1e-9)
    assert fit.r2 > 0.99


def test_a_poor_fit_is_reported_as_poor():
    assert local_fit(lambda x: np.abs(x[:, 0]), np.array([0.0, 0.0, 5.0]), SPREAD).r2 < 0.05


def test_neighbours_stay_within_the_measured_range():
    fit = local_fit(lambda x: x[:, 0], np.array([9.0, 0.0, 5.0]), SPREAD)
    assert fit.modelled.max() == 9
    assert fit.effects[0] == pytest.approx(1, rel=0.02)


def test_a_row_explains_the_same_in_any_order_of_calls(synthetic):
    first, second = synthetic.rows()[:2]
    before = synthetic.explainer.explain_row(first).lime
    synthetic.explainer.explain_row(second)
    np.testing.assert_array_equal(
        before.effects, synthetic.explainer.explain_row(first).lime.effects
    )


def test_the_line_fits_a_trained_model_well(synthetic):
    fits = [synthetic.explainer.explain_row(row).lime.r2 for row in synthetic.rows("test")[::40]]
    assert np.median(fits) > 0.75
