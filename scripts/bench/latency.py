"""Training and explaining the latency model, on synthetic rows as many as the real file's."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.cluster import start_ray
from fedslice.explain.latency.methods.pdp import partial_dependence
from fedslice.explain.latency.methods.shap_values import contributions
from fedslice.federation.latency.joining import open_federation
from fedslice.federation.latency.model.architecture import NETWORKS
from fedslice.federation.latency.settings import MAX_ROUNDS, Settings
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.stages.census import count_rows, shared_histograms
from fedslice.federation.latency.stages.fitting import FitState, fit_rounds
from fedslice.federation.latency.strategies import STRATEGIES
from fedslice.federation.latency.synthetic import write_synthetic_amf
from fedslice.federation.latency.training import train
from fedslice.scripts.bench.measure import Race, rates_in_turn
from fedslice.scripts.bench.outside import peer_rates

_ROWS, _SLICES = 27_413, 10
_EXPLAINED_ROWS, _GRID_POINTS = 500, 20


@contextmanager
def synthetic_data() -> Iterator[Data]:
    with TemporaryDirectory() as folder:
        write_synthetic_amf(Path(folder, "amf.csv"), _ROWS)
        yield Data((Path(folder, "amf.csv"),), preset="amf", slices=_SLICES)


def fedavg(repeats: int, peers: Path) -> list[Race]:
    """The paper's network on both sides. Ours also masks what slices send."""
    start_ray()
    with synthetic_data() as data, open_federation(data) as (federation, schema):
        regressor = NETWORKS["paper"].untrained(
            *shared_histograms(federation, len(schema.features)), 0
        )
        rounds = fit_rounds(
            federation, STRATEGIES["fedavg"], regressor, MAX_ROUNDS, FitState.start(regressor)
        )
        (ours,) = rates_in_turn([lambda: bool(next(rounds))], repeats)
        rows = sum(counts.training for counts in count_rows(federation)[0].values()) // _SLICES
    requirements = ["flwr[simulation]==1.42.*", "torch==2.13.0"]
    theirs = peer_rates("flower", requirements, peers, repeats, _SLICES, rows)
    return [Race("FedAvg round", "rounds per second", "Flower", ours, theirs)]


def explaining(repeats: int) -> list[Race]:
    import shap
    from sklearn import inspection
    from sklearn.base import BaseEstimator, RegressorMixin

    with synthetic_data() as data, open_federation(data, in_process=True) as (federation, schema):
        model = train(federation, schema, Settings(rounds=100))
    rows, background = model.background(_EXPLAINED_ROWS, seed=1), model.background(100)
    exact = shap.explainers.Exact(model.regressor.predict, background)
    grids = {column: np.linspace(*model.histograms[column].span, _GRID_POINTS) for column in (4, 0)}

    class Wrapped(RegressorMixin, BaseEstimator):  # type: ignore[misc]
        def fit(self) -> Any:
            self.fitted_ = True
            return self

        def predict(self, features: FloatArray) -> FloatArray:
            return model.regressor.predict(features)

    def their_dependence() -> FloatArray:
        found = inspection.partial_dependence(
            Wrapped().fit(), rows, tuple(grids), custom_values=grids
        )
        return np.asarray(found["average"][0])

    works = [
        lambda: len(contributions(model.regressor, rows, background).values),
        lambda: len(exact(rows, silent=True).values),
        lambda: len(contributions(model.regressor, rows[:1], background).values),
        lambda: len(exact(rows[:1], silent=True).values),
        lambda: partial_dependence(model.regressor, rows, grids).size,
        lambda: their_dependence().size,
    ]
    our_shap, their_shap, our_row, their_row, our_pdp, their_pdp = rates_in_turn(works, repeats)
    return [
        Race("exact SHAP", "rows per second", "shap's Exact", our_shap, their_shap),
        Race("exact SHAP of one row", "rows per second", "shap's Exact", our_row, their_row),
        Race("two-feature PDP", "points per second", "scikit-learn", our_pdp, their_pdp),
    ]
