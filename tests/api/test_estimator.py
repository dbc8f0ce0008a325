import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import shap
import sklearn
from sklearn.base import clone
from sklearn.inspection import partial_dependence
from sklearn.model_selection import GroupKFold, KFold, cross_val_score, cross_validate
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

from fedslice import FederatedLatencyRegressor, FedProx, UserError, load_model, train_latency

SINGLE_PRECISION = (
    "The network computes in float32, whose rounding depends on a row's place in the batch, and "
    "this check asks for seven equal digits. The test below asks for five."
)
EXPECTED_FAILURES = {
    "check_methods_sample_order_invariance": SINGLE_PRECISION,
    "check_methods_subset_invariance": SINGLE_PRECISION,
}
SLOWDOWN = {"east": 1, "north": 1, "slow": 3}


def true_latency(rows):
    return 2 + rows["load"] / rows["cpu"]


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"load": rng.uniform(5, 50, 900), "cpu": rng.uniform(1, 4, 900)})
    table["noise"] = rng.normal(size=900)
    return table.set_axis(rng.permutation(900) + 5)  # an index that says nothing of positions


@pytest.fixture(scope="module")
def latency(rows):
    return (true_latency(rows) * np.random.default_rng(1).lognormal(0, 0.03, 900)).rename("delay")


@pytest.fixture(scope="module")
def groups():
    return np.resize(list(SLOWDOWN), 900)


@pytest.fixture(scope="module")
def fitted(rows, latency, groups):
    return FederatedLatencyRegressor(rounds=300).fit(rows, latency, groups=groups)


def slices_of(regressor):
    return [entry.name for entry in regressor.model_.trust]


@parametrize_with_checks(
    [FederatedLatencyRegressor(rounds=40)], expected_failed_checks=lambda _: EXPECTED_FAILURES
)
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_rows_prediction_does_not_depend_on_the_rows_beside_it(fitted, rows):
    together = fitted.predict(rows[:20])
    alone = [fitted.predict(rows.iloc[[position]])[0] for position in range(20)]
    np.testing.assert_allclose(alone, together, rtol=1e-5)
    np.testing.assert_allclose(fitted.predict(rows[:20][::-1])[::-1], together, rtol=1e-5)


def test_it_is_the_model_that_train_latency_gives(fitted, rows, latency, groups, tmp_path):
    tables = dict(list(rows.assign(delay=latency).groupby(groups)))
    options = {"rounds": 300, "secure": False, "summaries": False}
    model = train_latency(tables, target="delay", features=list(rows), **options)
    np.testing.assert_array_equal(fitted.predict(rows), model.predict(rows))
    assert np.median(np.abs(fitted.predict(rows) / true_latency(rows) - 1)) < 0.05

    fitted.model_.save(tmp_path / "model")
    for copy in (load_model(tmp_path / "model"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(copy.predict(rows), fitted.predict(rows))


def test_it_predicts_for_the_slices_named(rows, latency, groups):
    factors = np.array([SLOWDOWN[name] for name in groups])
    regressor = FederatedLatencyRegressor(rounds=300).fit(rows, latency * factors, groups=groups)
    each_own = regressor.predict(rows, groups=groups)
    assert np.median(np.abs(each_own / (true_latency(rows) * factors) - 1)[factors > 1]) < 0.1
    as_slow = regressor.predict(rows, groups="slow")
    np.testing.assert_allclose(as_slow[factors > 1], each_own[factors > 1], rtol=1e-5)
    assert regressor.score(rows, latency * factors, groups=groups) > 0.9
    with pytest.raises(UserError, match="west"):
        regressor.predict(rows, groups="west")


def test_groups_reach_it_through_a_pipeline_and_cross_validation(rows, latency, groups):
    pipeline = make_pipeline(StandardScaler(), FederatedLatencyRegressor(rounds=100))
    by_prefix = {"federatedlatencyregressor__groups": groups}
    scores = cross_val_score(pipeline, rows, latency, cv=KFold(2), params=by_prefix)
    assert scores.min() > 0.9

    with sklearn.config_context(enable_metadata_routing=True):
        options = {"cv": GroupKFold(3), "params": {"groups": groups}, "return_estimator": True}
        folds = cross_validate(pipeline, rows, latency, **options)
    assert folds["test_score"].min() > 0.9
    trained_on = sorted(slices_of(each[-1]) for each in folds["estimator"])
    assert trained_on == [["east", "north"], ["east", "slow"], ["north", "slow"]]


def test_partial_dependence_follows_the_truth(fitted, rows):
    found = partial_dependence(fitted, rows, ["load"], custom_values={"load": [10, 25, 40]})
    truth = [true_latency(rows.assign(load=load)).mean() for load in (10, 25, 40)]
    np.testing.assert_allclose(found["average"][0], truth, rtol=0.05)


@pytest.mark.slow
def test_shap_credits_the_causes_and_not_the_noise(fitted, rows):
    explained = shap.Explainer(fitted.predict, rows[:30])(rows[:10])
    totals = explained.base_values + explained.values.sum(axis=1)
    np.testing.assert_allclose(totals, fitted.predict(rows[:10]), rtol=1e-4)
    load, cpu, noise = np.abs(explained.values).mean(axis=0)
    assert min(load, cpu) > 10 * noise


def test_every_column_is_a_feature_whatever_its_name(rows, latency):
    odd = rows.assign(id=np.arange(900), timestamp=1.7e9 + np.arange(900), delay=latency, one=1)
    regressor = FederatedLatencyRegressor(rounds=5).fit(odd, latency)
    assert list(regressor.model_.schema.feature_names) == list(odd)

    squares = PolynomialFeatures(2).set_output(transform="pandas").fit_transform(rows)
    regressor.fit(squares, latency)
    assert list(regressor.model_.schema.feature_names) == list(squares)


def test_a_text_column_is_a_feature(rows, latency):
    table = rows.assign(region=np.resize(["town", "country"], 900))
    slower = latency * np.where(table["region"] == "country", 2, 1)
    regressor = FederatedLatencyRegressor(rounds=300).fit(table, slower)
    town, country = (regressor.predict(table.assign(region=each)) for each in ("town", "country"))
    assert np.median(country / town) == pytest.approx(2, rel=0.1)


def test_a_strategy_object_is_cloned_and_used(rows, latency, groups):
    free, held = (
        clone(FederatedLatencyRegressor(rounds=3, strategy=FedProx(mu=mu)))
        .fit(rows, latency, groups=groups)
        .predict(rows)
        for mu in (0.001, 10)
    )
    assert not np.allclose(free, held)


def test_a_private_fit_draws_noise_that_no_seed_repeats(rows, latency, groups):
    regressor = FederatedLatencyRegressor(rounds=20, epsilon=8)
    first, second = (regressor.fit(rows, latency, groups=groups).predict(rows) for _ in range(2))
    assert not np.allclose(first, second)


@pytest.mark.parametrize(
    ("names", "message"), [(["a"] * 5, "5 names for 900 rows"), (["a", None] * 450, "for row 1")]
)
def test_bad_groups_are_refused(rows, latency, names, message):
    with pytest.raises(UserError, match=message):
        FederatedLatencyRegressor().fit(rows, latency, groups=names)


def test_fitting_imports_neither_ray_nor_torch():
    program = """
import sys, numpy, fedslice
load = numpy.arange(1, 301.0)
fedslice.FederatedLatencyRegressor(rounds=2).fit(load[:, None], load, groups=load % 3)
print(sorted({"ray", "torch"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"
