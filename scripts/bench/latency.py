"""Training and explaining the latency model, on synthetic rows as many as the real file's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.cluster import start_ray
from fedslice.explain.latency.methods.pdp import partial_dependence
from fedslice.explain.latency.methods.shap_values import contributions
from fedslice.federation.latency.joining import open_federation
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.architecture import NETWORKS
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.settings import MAX_ROUNDS, Settings
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.stages.census import count_rows, shared_histograms
from fedslice.federation.latency.stages.fitting import FitState, fit_rounds
from fedslice.federation.latency.strategies import STRATEGIES
from fedslice.federation.latency.synthetic import write_synthetic_amf
from fedslice.federation.latency.training import train
from fedslice.scripts.bench.measure import Race, Work, rates_in_turn
from fedslice.scripts.bench.outside import peer_rates

AMF_ROWS = 27_413


class Rivals(NamedTuple):
    """Two ways to one answer, which has an entry along its first axis for each `unit` of work."""

    work: str
    unit: str
    peer: str
    ours: Callable[[], FloatArray]
    theirs: Callable[[], FloatArray]

    def race(self, repeats: int) -> Race:
        ours, theirs = rates_in_turn(
            [lambda: len(self.ours()), lambda: len(self.theirs())], repeats
        )
        return Race(self.work, f"{self.unit} per second", self.peer, ours, theirs)


@contextmanager
def synthetic_data(rows: int = AMF_ROWS, slices: int = 10) -> Iterator[Data]:
    with TemporaryDirectory() as folder:
        write_synthetic_amf(Path(folder, "amf.csv"), rows)
        yield Data((Path(folder, "amf.csv"),), preset="amf", slices=slices)


def fedavg(repeats: int, peers: Path, rows: int = AMF_ROWS, slices: int = 10) -> list[Race]:
    """Race FedAvg against Flower's, on the paper's network. Ours also masks what slices send."""
    start_ray()
    with synthetic_data(rows, slices) as data, open_federation(data) as (federation, schema):
        (ours,) = rates_in_turn([fedavg_round(federation, len(schema.features))], repeats)
        each = sum(counts.training for counts in count_rows(federation)[0].values()) // slices
    requirements = ["flwr[simulation]==1.42.*", "torch==2.13.0"]
    theirs = peer_rates("flower", requirements, peers, repeats, slices, each)
    return [Race("FedAvg round", "rounds per second", "Flower", ours, theirs)]


def fedavg_round(federation: Federation, features: int) -> Work:
    regressor = NETWORKS["paper"].untrained(*shared_histograms(federation, features), 0)
    rounds = fit_rounds(
        federation, STRATEGIES["fedavg"], regressor, MAX_ROUNDS, FitState.start(regressor)
    )
    return lambda: bool(next(rounds))


def explaining(repeats: int, rows: int = 500, grid_points: int = 20) -> list[Race]:
    """Race our SHAP and PDP against those of shap and scikit-learn, on the same model."""
    with synthetic_data() as data, open_federation(data, in_process=True) as (federation, schema):
        model = train(federation, schema, Settings(rounds=100))
    return [each.race(repeats) for each in explainers(model, rows, grid_points)]


def explainers(model: LatencyModel, row_count: int, grid_points: int) -> list[Rivals]:
    import shap
    from sklearn import inspection
    from sklearn.base import BaseEstimator, RegressorMixin

    rows, background = model.background(row_count, seed=1), model.background(100)
    exact = shap.explainers.Exact(model.regressor.predict, background)
    grids = {column: np.linspace(*model.histograms[column].span, grid_points) for column in (4, 0)}

    class Wrapped(RegressorMixin, BaseEstimator):  # type: ignore[misc]
        def fit(self) -> Any:
            self.fitted_ = True
            return self

        def predict(self, features: FloatArray) -> FloatArray:
            return model.regressor.predict(features)

    def our_dependence() -> FloatArray:
        return partial_dependence(model.regressor, rows, grids).ravel()

    def their_dependence() -> FloatArray:
        found = inspection.partial_dependence(
            Wrapped().fit(), rows, tuple(grids), custom_values=grids
        )
        return np.asarray(found["average"][0]).ravel()

    def shap_of(work: str, some: FloatArray) -> Rivals:
        return Rivals(
            work,
            "rows",
            "shap's Exact",
            lambda: contributions(model.regressor, some, background).values,
            lambda: exact(some, silent=True).values,
        )

    return [
        shap_of("exact SHAP", rows),
        shap_of("exact SHAP of one row", rows[:1]),
        Rivals("two-feature PDP", "points", "scikit-learn", our_dependence, their_dependence),
    ]
