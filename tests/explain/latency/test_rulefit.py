import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lasso, Ridge

from fedslice.explain.latency.methods import rulefit
from fedslice.explain.latency.methods.rules import Bound, Rule, suggest_rules

ROWS = np.random.default_rng(0).integers(20, size=(2000, 3)).astype(float)
CUTS = [np.arange(19.0)] * 3
PLANTED = Rule((Bound(0, low=12), Bound(2, high=4)))
OUTCOME = 0.2 * ROWS[:, 1] + 10 * PLANTED.covers(ROWS)


def moments_of(rules):
    design = rulefit.design(ROWS, ROWS, rules)
    columns = np.column_stack([design, OUTCOME])
    return rulefit.Moments(columns.T @ columns, 3), design


bounds = st.builds(Bound, st.integers(0, 2), st.integers(-1, 10), st.integers(5, 20))


@given(st.lists(bounds, min_size=1, max_size=6))
def test_merging_bounds_keeps_the_rows_and_leaves_one_bound_a_feature(path):
    merged, backwards = Rule(), Rule()
    for bound, other in zip(path, reversed(path), strict=True):
        merged, backwards = merged.narrowed(bound), backwards.narrowed(other)
    each = [(ROWS[:, b.feature] > b.low) & (ROWS[:, b.feature] <= b.high) for b in path]
    np.testing.assert_array_equal(merged.covers(ROWS), np.all(each, axis=0))
    assert len(merged.bounds) == len({bound.feature for bound in path})
    assert merged == backwards


def test_suggestions_are_unique_and_cut_only_at_the_shared_points():
    rows = ROWS + np.random.default_rng(1).random(ROWS.shape)
    rules = suggest_rules(rows, OUTCOME, [np.array([5.0, 10.0, 13.0])] * 3, seed=0)
    assert len(rules) == len(set(rules)) > 10
    used = {end for rule in rules for bound in rule.bounds for end in (bound.low, bound.high)}
    assert used == {-np.inf, 5, 10, 13, np.inf}


def test_one_row_suggests_nothing():
    assert suggest_rules(ROWS[:1], OUTCOME[:1], CUTS, seed=0) == []


def test_a_planted_rule_is_chosen_and_its_near_copies_are_not():
    copies = [Rule((Bound(0, low=11), Bound(2, high=4))), PLANTED.narrowed(Bound(1, high=18))]
    rules = list(dict.fromkeys([*copies, *suggest_rules(ROWS, OUTCOME, CUTS, seed=0)]))
    moments, _ = moments_of(rules)
    chosen = rulefit.select_rules(moments, rules)
    assert [rules[index] for index in chosen] == [PLANTED]
    np.testing.assert_allclose(
        rulefit.ridge(moments.keeping(chosen))[1:], [0, 0.2, 0, 10], 0.04, 0.01
    )


def test_fits_from_moments_equal_fits_on_the_rows():
    moments, design = moments_of([PLANTED, Rule((Bound(1, high=7),)), Rule((Bound(2, low=15),))])
    scaled, outcome = design[:, 1:] / design[:, 1:].std(axis=0), OUTCOME / OUTCOME.std()
    for ours, theirs in (
        (rulefit.ridge(moments), Ridge(rulefit.RIDGE * len(ROWS))),
        (rulefit.lasso(moments), Lasso(rulefit.LASSO_PENALTY)),
    ):
        expected = theirs.fit(scaled, outcome).predict(scaled)
        np.testing.assert_allclose(design @ ours / OUTCOME.std(), expected, atol=2e-3)
