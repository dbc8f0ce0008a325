"""RuleFit (Friedman and Popescu, 2008) from moments, which add up over slices.

The terms are the features and the rules' indicators. Their summed products decide a linear fit
entirely, so the orchestrator gets the fit that pooled rows would give, without the rows.
"""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray
from fedslice.explain.latency.methods.rules import MIN_ROWS_PER_RULE, Rule

MAX_RULES = 20
# Of two rules: rows under both, over rows under either. Real rows overlap more than swapped ones.
MAX_OVERLAP = 0.5
MAX_CORRELATION = 0.85  # which also catches a rule and its near opposite
MIN_GAIN = 5e-4  # of the outcome's variance, for a rule to earn its place
BREVITY = 0.85  # each further bound must raise a rule's gain by more than this takes off
LASSO_PENALTY = 2e-3  # on standardised terms and outcome
RIDGE = 0.02  # without it, large terms that cancel each other fit well and mean nothing


def design(linear: FloatArray, rows: FloatArray, rules: Sequence[Rule]) -> FloatArray:
    """Columns: a constant, the linear terms, then each rule's indicator."""
    return np.column_stack([np.ones(len(rows)), linear, *(rule.covers(rows) for rule in rules)])


@dataclass(frozen=True)
class Moments:
    """Summed products of the columns of `design`, with the outcome as one more column."""

    products: FloatArray
    features: int

    @property
    def rows(self) -> float:
        return float(self.products[0, 0])

    @property
    def means(self) -> FloatArray:
        """Of each term and the outcome. A rule's mean is its support."""
        return np.asarray(self.products[0, 1:] / self.rows)

    @cached_property
    def covariance(self) -> FloatArray:
        return self.products[1:, 1:] / self.rows - np.outer(self.means, self.means)

    @property
    def deviations(self) -> FloatArray:
        return _deviations(self.covariance)

    @property
    def correlation(self) -> FloatArray:
        scale = 1 / np.where(self.deviations > 1e-6, self.deviations, np.inf)
        return self.covariance * np.outer(scale, scale)

    @property
    def supports(self) -> FloatArray:
        """The share of the rows that each rule covers."""
        return self.means[self.features : -1]

    def keeping(self, rules: Sequence[int]) -> "Moments":
        kept = [*range(1 + self.features), *(1 + self.features + rule for rule in rules), -1]
        return Moments(self.products[np.ix_(kept, kept)], self.features)

    def near_duplicates(self) -> BoolArray:
        """Tell which rules say nearly the same as which, in shape (rules, rules)."""
        both = self.products[1 + self.features : -1, 1 + self.features : -1]
        either = np.add.outer(np.diag(both), np.diag(both)) - both
        correlation = self.correlation[self.features : -1, self.features : -1]
        return (both > MAX_OVERLAP * either) | (np.abs(correlation) > MAX_CORRELATION)


def ridge(moments: Moments) -> FloatArray:
    """Return a ridge coefficient for each column of `design`."""
    correlation = moments.correlation
    ridged = correlation[:-1, :-1] + RIDGE * np.eye(len(correlation) - 1)
    return _unstandardised(np.linalg.solve(ridged, correlation[:-1, -1]), moments)


def lasso(moments: Moments) -> FloatArray:
    """Return a lasso coefficient for each column of `design`, as in the paper's first table."""
    from sklearn.exceptions import ConvergenceWarning
    from sklearn.linear_model import Lasso

    # Any matrix with these column products poses the same problem as the rows themselves.
    variances, directions = np.linalg.eigh(moments.correlation)
    root = (directions * np.sqrt(variances.clip(0) * len(variances))).T
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        fit = Lasso(LASSO_PENALTY, fit_intercept=False).fit(root[:, :-1], root[:, -1])
    return _unstandardised(fit.coef_, moments)


def _unstandardised(weights: FloatArray, moments: Moments) -> FloatArray:
    deviations, means = moments.deviations, moments.means
    slopes = weights * deviations[-1] / np.where(deviations[:-1] > 1e-6, deviations[:-1], np.inf)
    return np.append(means[-1] - slopes @ means[:-1], slopes)


def select_rules(moments: Moments, rules: Sequence[Rule]) -> list[int]:
    """Up to `MAX_RULES` rules, none a near-duplicate of another, that best add to the features.

    Rules join greedily. Each is then put back and the best picked again, as an early choice is
    often a compromise that later ones make needless.
    """
    features, correlation = moments.features, moments.correlation
    duplicates = moments.near_duplicates()
    covered = moments.supports * moments.rows
    supported = np.minimum(covered, moments.rows - covered) > MIN_ROWS_PER_RULE - 0.5
    worth = supported * BREVITY ** np.array([len(rule.bounds) - 1 for rule in rules])

    def best_beside(chosen: list[int]) -> list[int]:
        terms = [*range(features), *(features + rule for rule in chosen)]
        cross = correlation[terms, features:]
        explained = np.linalg.solve(
            correlation[np.ix_(terms, terms)] + RIDGE * np.eye(len(terms)), cross
        )
        left = np.diag(correlation)[features:-1] - (cross * explained).sum(axis=0)[:-1]
        shared = correlation[features:-1, -1] - cross[:, :-1].T @ explained[:, -1]
        gains = np.where(duplicates[chosen].any(axis=0), 0, worth * shared**2 / (left + RIDGE))
        return [int(gains.argmax())] if gains.max(initial=0) > MIN_GAIN else []

    chosen: list[int] = []
    for _ in range(3):
        while len(chosen) < MAX_RULES and (found := best_beside(chosen)):
            chosen += found
        for _ in range(len(chosen)):
            chosen = chosen[1:] + best_beside(chosen[1:])
    return chosen


def term_importance(moments: Moments, coefficients: FloatArray) -> FloatArray:
    """|coefficient| times the term's standard deviation, for every term but the constant."""
    return np.abs(coefficients[1:]) * moments.deviations[:-1]


def feature_importance(moments: Moments, rules: Sequence[Rule]) -> FloatArray:
    """Return the standard deviation of each feature's part of the fit.

    That part is its linear term and an equal share of each rule that names it. Friedman and
    Popescu add the terms' importances instead, which counts terms that offset each other twice.
    """
    shares = np.eye(moments.features, moments.features + len(rules))
    for term, rule in enumerate(rules, start=moments.features):
        shares[[bound.feature for bound in rule.bounds], term] = 1 / len(rule.bounds)
    parts = shares * ridge(moments)[1:]
    return _deviations(parts @ moments.covariance[:-1, :-1] @ parts.T)


def _deviations(covariance: FloatArray) -> FloatArray:
    return np.asarray(np.sqrt(np.diag(covariance).clip(0)))
