import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import shap

from fedslice.explain.latency.methods.shap_values import BLOCK_ROWS, contributions


@pytest.mark.parametrize("count", [1, 3, None])
def test_values_equal_shaps_exact_explainer(synthetic, count):
    rows, background = synthetic.rows("test")[::20][:count], synthetic.explainer.background
    theirs = shap.explainers.Exact(synthetic.model.predict, background)(rows, silent=True)
    ours = synthetic.explainer.contributions(rows)
    np.testing.assert_allclose(ours.values, theirs.values, rtol=0, atol=1e-4)
    np.testing.assert_allclose(ours.base, theirs.base_values, rtol=0, atol=1e-4)


def test_base_plus_contributions_is_the_prediction(synthetic):
    rows = synthetic.rows("test")[::4]
    found = synthetic.explainer.contributions(rows)
    total = found.base + found.values.sum(axis=1)
    np.testing.assert_allclose(total, synthetic.model.predict(rows), rtol=1e-5, atol=1e-4)


@pytest.mark.parametrize("features", [1, 4, 12])
def test_a_linear_model_with_one_product_has_its_known_values(black_box, features):
    """Twelve features are sampled, in a way that is exact for interactions of two."""
    random = np.random.default_rng(0)
    slopes = random.normal(size=features)
    rows, background = random.integers(4, size=(2, 150, features)).astype(float)
    rows = rows[:6]
    model = black_box(lambda x: x @ slopes + x[:, 0] * x[:, -1])

    expected = (rows - background.mean(axis=0)) * slopes
    half = (rows[:, 0] * rows[:, -1] - (background[:, 0] * background[:, -1]).mean()) / 2
    lean = (rows[:, 0] * background[:, -1].mean() - rows[:, -1] * background[:, 0].mean()) / 2
    expected[:, 0] += half + lean
    expected[:, -1] += half - lean
    np.testing.assert_allclose(contributions(model, rows, background).values, expected, atol=1e-9)


def test_a_sampled_row_does_not_depend_on_its_company(black_box):
    rows, background = np.random.default_rng(0).random((2, 5, 10))
    model = black_box(lambda x: x.prod(axis=1))
    together = contributions(model, rows, background).values
    np.testing.assert_array_equal(together[3:4], contributions(model, rows[3:4], background).values)


def test_sampling_is_the_same_in_parallel_and_leaves_numpys_generator_alone(black_box):
    rows, background = np.random.default_rng(0).random((2, 5, 10))
    model, before = black_box(lambda x: x.prod(axis=1)), pickle.dumps(np.random.get_bit_generator())
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda _: contributions(model, rows, background).values, range(8)))
    assert all((each == found[0]).all() for each in found)
    assert pickle.dumps(np.random.get_bit_generator()) == before


def test_an_empty_cell_spoils_only_its_own_row(black_box):
    rows = np.array([[1.0, 2.0], [np.nan, 2.0], [3.0, 5.0]])
    model = black_box(lambda x: x.sum(axis=1))
    values = contributions(model, rows, np.zeros((1, 2))).values
    np.testing.assert_allclose(values, [[1, 2], [np.nan, np.nan], [3, 5]])
    with pytest.raises(ValueError, match="background has empty cells"):
        contributions(model, rows[:1], rows)


def test_the_result_is_a_shap_explanation(synthetic):
    found = synthetic.explainer.contributions(synthetic.rows()[:5])
    explanation = found.as_explanation(synthetic.model.schema.feature_names)
    assert isinstance(explanation, shap.Explanation)
    np.testing.assert_array_equal(explanation[:, "n"].values, found.values[:, -1])
    assert explanation[0].base_values == found.base


def test_rows_in_many_blocks_keep_their_order(black_box):
    rows, slopes = np.random.default_rng(0).random((2 * BLOCK_ROWS + 7, 2)), np.array([2.0, -3.0])
    done = []
    found = contributions(
        black_box(lambda x: x @ slopes), rows, rows[:4], progress=lambda now, _: done.append(now)
    )
    np.testing.assert_allclose(found.values, (rows - rows[:4].mean(axis=0)) * slopes, atol=1e-9)
    assert done == [BLOCK_ROWS, 2 * BLOCK_ROWS, len(rows)]
