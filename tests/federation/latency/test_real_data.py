"""What the documentation promises on the public data sets."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from fedslice.federation.latency.census import shared_histograms
from fedslice.federation.latency.federation import Federation
from fedslice.federation.latency.screening import leave_out_wrong_units
from fedslice.federation.latency.sources import Data

SPLITS = ["iid", "profile", "load"]


@pytest.fixture
def amf(real_data):
    return Data((real_data("amf/amf-performance.csv"),), preset="amf", slices=10)


@pytest.fixture
def others(real_data):
    drives = Data(tuple(sorted(real_data("drive-delay").iterdir())), target="delay(ms)")
    return {
        "web server": Data(
            (real_data("web-server/python-web-server-performance.csv"),), target="lat50"
        ),
        "drives": drives,
        "drives, latest rows": replace(drives, time_column="pub_time(ms)"),
    }


def pooled(slices, *parts):
    rows = [getattr(data, part) for data in slices for part in parts]
    return np.vstack([each.features for each in rows]), np.hstack([each.target for each in rows])


def named_by_the_screen(slices):
    federation = Federation.in_process(slices, secure=False)
    histograms, _ = shared_histograms(federation, slices[0].training.features.shape[1])
    leave_out_wrong_units(federation, histograms)
    return list(federation.left_out)


def in_another_unit(slices, wrong, factor):
    rows = replace(wrong.training, target=factor * wrong.training.target)
    return [replace(data, training=rows) if data is wrong else data for data in slices]


@pytest.mark.parametrize("table", [*SPLITS, "web server", "drives", "drives, latest rows"])
def test_any_slice_in_the_wrong_unit_is_named_and_no_honest_one(amf, others, slices_of, table):
    slices = slices_of(others.get(table) or replace(amf, split=table))
    assert named_by_the_screen(slices) == []
    for wrong in slices:
        for factor in (1000, 0.001):
            assert named_by_the_screen(in_another_unit(slices, wrong, factor)) == [wrong.name]


@pytest.mark.slow
@pytest.mark.parametrize("split", SPLITS)
def test_errors_and_intervals_on_the_amf_over_five_seeds(amf, train_here, slices_of, split):
    data, federated, alone = replace(amf, split=split), 0, 0
    for seed in range(5):
        model = train_here(data, seed=seed, secure=False)
        assert model.errors.mae <= 0.90
        assert model.errors.r2 >= 0.98
        federated += np.array([entry.errors.mae for entry in model.trust])
        alone += np.array([entry.mae_alone for entry in model.trust])

        features, target = pooled(slices_of(data, seed), "test")
        interval = model.interval(features)
        holds = (interval.lower <= target) & (target <= interval.upper)
        assert 0.87 <= holds.mean() <= 0.93
        assert min(entry.coverage for entry in model.trust) >= 0.8
        assert holds[features[:, 4] > 400].mean() >= 0.8
        assert holds[features[:, 1] == 256].mean() >= 0.8

        assert model.sizing.predict(np.array([[2, 256, 120.0]])) == pytest.approx(85, rel=0.1)
        small, large = [2, 256, 0.6, 2.5e8, 300], [2, 2048, 0.8, 7e8, 300]
        assert model.in_range(np.array([small, large])).tolist() == [False, True]
    assert (federated <= 1.05 * alone).all()


@pytest.mark.slow
@pytest.mark.parametrize("table", ["web server", "drives", "drives, latest rows"])
def test_other_tables_do_no_worse_than_pooled_boosting(others, train_here, slices_of, table):
    model, slices = train_here(others[table], secure=False), slices_of(others[table])
    boosting = HistGradientBoostingRegressor(random_state=0)
    boosting.fit(*pooled(slices, "training", "validation"))
    features, target = pooled(slices, "test")
    assert model.errors.mae == pytest.approx(np.abs(model.predict(features) - target).mean())
    assert model.errors.mae <= np.abs(boosting.predict(features) - target).mean()
    assert not any(entry.left_out for entry in model.trust)
    assert len(model.schema.features) == 6
