"""The federated latency model as a scikit-learn estimator."""

# scikit-learn names its table of features X.
# ruff: noqa: N803

from collections.abc import Sequence
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import check_random_state
from sklearn.utils.validation import (
    check_array,
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from fedslice.common.arguments import MAX_SEED
from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.common.names import match_column
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.strategies import Strategy
from fedslice.scripts.workflows.latency import train_latency

_ONLY_SLICE = "all"


class FederatedLatencyRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Predict the median latency with a model that slices train together.

    The slices are simulated in this process, so Ray is not started. Each holds back a part of its
    rows to stop training, calibrate the intervals and measure errors, as in `train_latency`.

    Parameters
    ----------
    rounds
        Federated rounds. By default, the strategy's own number.
    strategy
        A strategy's name, or an object such as ``FedProx(mu=0.1)``.
    network
        "quantile", or "paper" for the paper's 5-20-20-20-20-1.
    controls, load
        The columns that a slice manager sets, and the one that users set. `advise` needs them.
    epsilon, delta
        Train with differential privacy for each row, as `train_latency` does.
    random_state
        Seeds the division of the rows and the first weights.

    Attributes
    ----------
    model_ : LatencyModel
        The fitted model, with its intervals, risks and `save`.
    n_features_in_, feature_names_in_
        As everywhere in scikit-learn. The columns of an array are named x0, x1 and so on.

    Examples
    --------
    >>> load = np.linspace(1, 100, 600)[:, None]
    >>> regressor = fedslice.FederatedLatencyRegressor(rounds=100)
    >>> regressor.fit(load, 2 * load[:, 0], groups=["a", "b", "c"] * 200).predict([[50]]).round(-1)
    array([100.])
    """

    # With metadata routing on, `groups` reach `fit` and `predict` unasked. `score` must be asked,
    # because a splitter that holds out whole groups would score slices that the model never saw.
    __metadata_request__fit: ClassVar = {"groups": True}
    __metadata_request__predict: ClassVar = {"groups": True}
    __metadata_request__score: ClassVar = {"groups": False}

    model_: LatencyModel

    def __init__(
        self,
        *,
        rounds: int | None = None,
        strategy: str | Strategy = "summed",
        network: str = "quantile",
        controls: Sequence[str] = (),
        load: str | None = None,
        epsilon: float | None = None,
        delta: float | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.rounds = rounds
        self.strategy = strategy
        self.network = network
        self.controls = controls
        self.load = load
        self.epsilon = epsilon
        self.delta = delta
        self.random_state = random_state

    def fit(self, X: ArrayLike, y: ArrayLike, groups: ArrayLike | None = None) -> Self:
        """Train on every column of `X`.

        Parameters
        ----------
        X
            An array of numbers or a DataFrame, which may have text columns with few values.
        y
            Each row's latency.
        groups
            Each row's slice. Without them, all the rows are one slice.

        Returns
        -------
        FederatedLatencyRegressor
            This estimator.

        Raises
        ------
        ValueError
            If a value is missing, the lengths differ, a setting is invalid, or rows are too few.
        """
        if y is None:
            raise UserError("this estimator requires y to be passed, but the target y is None")
        table = self._table(X, reset=True)
        features = list(table.columns)
        target = _target_name(y, features)
        latency = column_or_1d(check_array(y, ensure_2d=False, input_name="y"), warn=True)
        check_consistent_length(table, latency)
        table[target] = latency.astype(float)
        names = [_ONLY_SLICE] * len(table) if groups is None else _slice_names(groups, table)
        self.model_ = train_latency(
            {str(name): rows for name, rows in table.groupby(np.asarray(names))},
            target=target,
            features=features,
            controls=self.controls,
            load=self.load,
            strategy=self.strategy,
            network=self.network,
            rounds=self.rounds,
            seed=self._seed(),
            epsilon=self.epsilon,
            delta=self.delta,
            secure=self.epsilon is not None,  # masks hide nothing from a process that has the rows
            summaries=False,
        )
        return self

    def predict(self, X: ArrayLike, groups: ArrayLike | None = None) -> FloatArray:
        """Predict each row's median latency.

        Parameters
        ----------
        X
            Rows with the columns that `fit` had.
        groups
            Each row's slice, or one name for all the rows. By default, no slice in particular.

        Returns
        -------
        ndarray
            A median for each row, in the unit of `y`.

        Raises
        ------
        ValueError
            If the columns differ from those of `fit`, a value is missing, or a slice is unknown.
        """
        check_is_fitted(self, "model_")
        table = self._table(X, reset=False)
        if groups is None:
            return self.model_.predict(table)
        medians = np.empty(len(table))
        for name, rows in table.groupby(np.asarray(_slice_names(groups, table))):
            medians[rows.index] = self.model_.predict(rows, slice_name=str(name))
        return medians

    def score(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
    ) -> float:
        """Return the coefficient of determination, R2, of the predictions.

        Parameters
        ----------
        X, groups
            As for `predict`.
        y, sample_weight
            Each row's true latency, and its weight in the score.

        Returns
        -------
        float
            1 if every prediction is exact, and 0 if they are only as good as the mean of `y`.

        Raises
        ------
        ValueError
            As for `predict`.
        """
        return float(r2_score(y, self.predict(X, groups), sample_weight=sample_weight))

    def _table(self, X: Any, *, reset: bool) -> pd.DataFrame:
        """Check `X` as scikit-learn does, and return it under the model's column names."""
        if reset:
            self._takes_text = isinstance(X, pd.DataFrame) and _has_text(X)
        dtype = None if self._takes_text else float
        checked = validate_data(
            self, X, reset=reset, dtype=dtype, ensure_min_samples=2 if reset else 1
        )
        default_names = [f"x{column}" for column in range(self.n_features_in_)]
        names = list(getattr(self, "feature_names_in_", default_names))
        return pd.DataFrame(checked, columns=names).infer_objects()

    def _seed(self) -> int:
        if isinstance(self.random_state, Integral):
            return int(self.random_state)
        return int(check_random_state(self.random_state).randint(MAX_SEED))


def _has_text(table: pd.DataFrame) -> bool:
    return not all(pd.api.types.is_numeric_dtype(dtype) for dtype in table.dtypes)


def _target_name(y: object, features: Sequence[str]) -> str:
    """Name the target as its Series does, and apart from every feature."""
    name = y.name if isinstance(y, pd.Series) and isinstance(y.name, str) else "latency"
    while match_column(name, features):
        name = f"target {name}"
    return name


def _slice_names(groups: Any, table: pd.DataFrame) -> list[str]:
    if np.ndim(groups) == 0:
        return [str(groups)] * len(table)
    names = pd.Series(np.asarray(groups, dtype=object).ravel())
    if len(names) != len(table):
        raise UserError(f"`groups` has {len(names):,} names for {len(table):,} rows")
    if names.isna().any():
        raise UserError(f"`groups` names no slice for row {names.isna().argmax()}")
    return [str(name) for name in names]
