"""What the documentation promises on the public data sets. `pytest -s` prints the figures."""

import itertools
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import HistGradientBoostingRegressor

from fedslice.federation.latency.model.schema import PRESETS
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.training import train

pytestmark = pytest.mark.slow

SPLITS = ["iid", "profile", "load"]
MEAN_MAE_OF_RELEASE_0_1 = 0.787  # seconds, over the same splits and seeds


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


def in_another_unit(data, factor):
    parts = {part: getattr(data, part) for part in ("training", "validation", "test")}
    return replace(data, **{k: replace(v, target=factor * v.target) for k, v in parts.items()})


def test_errors_and_intervals_on_the_amf_over_five_seeds(amf, train_here, slices_of):
    figures = []
    for split, seed in itertools.product(SPLITS, range(5)):
        data = replace(amf, split=split)
        model = train_here(data, seed=seed, secure=False)
        features, target = pooled(slices_of(data, seed), "test")
        interval, trust = model.interval(features), model.trust_table()
        holds = (interval.lower <= target) & (target <= interval.upper)
        figures.append(
            {
                "split": split,
                "mae": model.errors.mae,
                "r2": model.errors.r2,
                "alone": np.average(trust.mae_alone, weights=trust.rows),
                "coverage": holds.mean(),
                "worst slice": trust.coverage.min(),
                "n > 400": holds[features[:, 4] > 400].mean(),
                "256 MiB": holds[features[:, 1] == 256].mean(),
                "cliff": model.sizing.predict(np.array([[2, 256, 120.0]]))[0],
                "sizing mae": model.sizing.errors.mae,
                "by slice": trust[["mae", "mae_alone"]].to_numpy(),
            }
        )
        small, large = [2, 256, 0.6, 2.5e8, 300], [2, 2048, 0.8, 7e8, 300]
        assert model.in_range(np.array([small, large])).tolist() == [False, True]
    figures = pd.DataFrame(figures).set_index("split")
    federated, alone = figures.pop("by slice").groupby("split").sum().pipe(np.stack).T
    print(f"\n{figures.round(4).to_string()}")
    print(f"mean MAE {figures['mae'].mean():.4f}; against alone\n{(federated / alone).T.round(3)}")

    assert figures["mae"].mean() <= 1.03 * MEAN_MAE_OF_RELEASE_0_1
    assert figures["mae"].max() <= 0.90
    assert figures["r2"].mean() >= 0.98
    assert (federated <= 1.05 * alone).all()
    assert figures["coverage"].between(0.87, 0.93).all()
    assert figures[["worst slice", "n > 400", "256 MiB"]].min(axis=None) >= 0.8
    assert figures["cliff"].between(0.9 * 85, 1.1 * 85).all()


def test_a_slice_in_the_wrong_unit_costs_the_others_little(amf, slices_of):
    slices, schema, errors = slices_of(amf), replace(PRESETS["amf"], load=None), []
    for last in (slices[-1], in_another_unit(slices[-1], 1000)):
        federation = Federation.in_process([*slices[:-1], last])
        model = train(federation, schema, Settings(secure=False, train_alone=False))
        errors.append(np.mean([entry.errors.mae for entry in model.trust[:-1]]))
    print(f"\nthe others' MAE: {errors}")
    assert model.trust_table().level.iloc[-1] == pytest.approx(1000, rel=0.05)
    assert errors[1] < 1.05 * errors[0]


@pytest.mark.parametrize(("epsilon", "most_mae"), [(8, 1.25), (3, 1.6)])
def test_the_amf_under_differential_privacy(amf, train_here, slices_of, epsilon, most_mae):
    """The noise cannot be seeded, so this takes the median of five runs."""
    errors = []
    for seed in range(5):
        model = train_here(amf, seed=seed, epsilon=epsilon)
        features, target = pooled(slices_of(amf, seed, "row-by-row"), "test")
        errors.append(np.abs(model.predict(features) - target).mean())
        print(f"\nepsilon {model.training.epsilon:.3f}: MAE {errors[-1]:.3f}; {model.errors}")
        assert model.training.epsilon <= epsilon
    assert np.median(errors) <= most_mae


@pytest.mark.parametrize("folder", ["drive-rural", "drive-delay"])
def test_the_coverage_that_training_reports_holds_on_unseen_drives(real_data, train_here, folder):
    drives, unseen, reported = sorted(real_data(folder).iterdir()), [], []
    for fold in range(4):
        held_out = drives[fold::4]
        kept = Data([each for each in drives if each not in held_out], target="delay(ms)")
        model = train_here(kept, secure=False, train_alone=False)
        rows = pd.concat(map(model.predict_table, held_out), ignore_index=True)
        holds = rows["delay(ms)"].astype(float).between(rows.lower, rows.upper)[rows.in_range]
        print(
            f"\n{folder} {fold}: reported {model.errors.coverage:.3f}, unseen {holds.mean():.3f} "
            f"on the {rows.in_range.mean():.3f} in range"
        )
        unseen.append(holds)
        reported.append(model.errors.coverage)
    weighted = np.average(reported, weights=[len(each) for each in unseen])
    print(f"in all: reported {weighted:.3f}, unseen {pd.concat(unseen).mean():.3f}")
    assert pd.concat(unseen).mean() == pytest.approx(weighted, abs=0.1)


@pytest.mark.parametrize("table", ["web server", "drives", "drives, latest rows"])
def test_other_tables_match_pooled_boosting_or_are_called_useless(
    others, train_here, slices_of, table
):
    """Over three seeds, since one drive's far end can decide a single run."""
    ratios, useless = [], []
    for seed in range(3):
        model = train_here(others[table], seed=seed, secure=False, train_alone=False)
        slices = slices_of(others[table], seed)
        boosting = HistGradientBoostingRegressor(random_state=0)
        boosting.fit(*pooled(slices, "training", "validation"))
        features, target = pooled(slices, "test")
        boosting_mae = np.abs(boosting.predict(features) - target).mean()
        print(f"\n{table}: {model.errors}, boosting's MAE {boosting_mae:.4g}")

        own = [np.abs(model.predict(d.test.features, d.name) - d.test.target) for d in slices]
        assert model.errors.mae == pytest.approx(np.concatenate(own).mean())
        ratios.append(model.errors.mae / boosting_mae)
        useless.append(model.errors.no_better_than_constant)
    assert np.median(ratios) <= 1 or all(useless)
