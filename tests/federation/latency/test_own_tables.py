"""Training on a user's own tables: the division of rows, the odd cases."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import mean_absolute_error, r2_score

import fedslice
from fedslice.common.errors import UserError
from fedslice.federation.latency.sources import Data


def kpis(rows=300, seed=0):
    rng = np.random.default_rng(seed)
    users, bandwidth = rng.integers(1, 50, rows), rng.uniform(5, 20, rows).round(2)
    delay = (10 + 8 * users / bandwidth * rng.lognormal(0, 0.03, rows)).round(3)
    return pd.DataFrame({"users": users, "bandwidth": bandwidth, "mean_delay_ms": delay})


@pytest.fixture
def data_of(tmp_path):
    def write(*frames, **options):
        files = tuple(tmp_path / f"{name}.csv" for name in "abcdefgh"[: len(frames)])
        for frame, file in zip(frames, files, strict=True):
            frame.to_csv(file, index=False)
        return Data(files, **{"target": "mean_delay_ms"} | options)

    return write


def test_an_untidy_file_trains_the_same_model(data_of, train_here):
    data = data_of(kpis())
    clean = train_here(data, rounds=20)
    untidy = kpis().iloc[:, ::-1].rename(columns=lambda name: name.replace("_", " ").title())
    text = untidy.to_csv(sep=";", decimal=",", index=False, lineterminator="\r\n")
    data.files[0].write_text(f"\ufeffWeekly export\r\n\r\n{text};;\r\n", newline="")
    np.testing.assert_array_equal(
        train_here(data, rounds=20).regressor.weights, clean.regressor.weights
    )


@pytest.mark.parametrize("split", ["iid", "profile", "load"])
def test_every_row_lands_in_one_part_of_one_slice(data_of, slices_of, split):
    frame = kpis().assign(mean_delay_ms=np.arange(300.0))
    options = {"features": ("bandwidth", "users"), "controls": ("bandwidth",), "load": "users"}
    slices = slices_of(data_of(frame, slices=3, split=split, **options))
    parts = [part for data in slices for part in (data.training, data.validation, data.test)]
    assert np.reshape([len(part) for part in parts], (3, 3)).sum(axis=0).tolist() == [210, 30, 60]
    assert sorted(np.concatenate([part.target for part in parts])) == list(range(300))
    apart = slices[0].training.features.max(axis=0) <= slices[1].training.features.min(axis=0)
    assert apart.tolist() == [split == "profile", split == "load"]


@pytest.mark.parametrize(
    "times", [np.arange(100), pd.date_range("2024-01-30", periods=100, freq="h")]
)
def test_a_time_column_holds_out_the_latest_rows(data_of, slices_of, times):
    frame = (
        kpis(100).assign(mean_delay_ms=np.arange(100.0), at=times).sample(frac=1, random_state=0)
    )
    (data,) = slices_of(data_of(frame, time_column="at"))
    assert sorted(data.validation.target) == list(range(70, 80))
    assert sorted(data.test.target) == list(range(80, 100))
    assert data.training.features.shape[1] == 2


def test_a_slice_column_names_the_slices(data_of, slices_of):
    slices = slices_of(
        data_of(kpis().assign(tenant=["iot", "video", "video"] * 100), slice_column="Tenant")
    )
    assert [(data.name, len(data.training)) for data in slices] == [("iot", 70), ("video", 140)]


def test_rows_with_empty_cells_are_counted_and_reported(data_of, train_here):
    holed, said = kpis(seed=1), []
    holed.loc[[3, 4], "bandwidth"] = holed.loc[[4, 9], "mean_delay_ms"] = np.nan
    model = train_here(data_of(kpis(), holed), said.append, rounds=5)
    assert [(entry.rows, entry.incomplete_rows) for entry in model.trust] == [(300, 0), (297, 3)]
    assert "Slice 'b': 3 of 300 rows have an empty cell and are not used." in said


def test_a_constant_column_and_a_slice_of_one_row_do_no_harm(data_of, train_here):
    frames, said = [kpis(rows, rows).assign(band=3.5) for rows in (400, 300, 1)], []
    model = train_here(data_of(*frames), said.append, rounds=300)
    assert model.errors.r2 > 0.98
    assert "'band' hardly ever varies, so the model ignores it." in said
    single = model.trust[2]
    assert (single.rows, single.errors, single.mae_alone, single.left_out) == (1, None, None, None)


@pytest.mark.parametrize(
    "change",
    [lambda y: y - 30, lambda y: (y - 25).clip(lower=0), lambda y: y * 1e-9, lambda y: y * 1e12],
    ids=["signed", "often zero", "tiny", "huge"],
)
def test_any_numeric_target_trains(data_of, train_here, change):
    frame = kpis(900).assign(mean_delay_ms=lambda frame: change(frame.mean_delay_ms))
    model = train_here(data_of(frame, slices=3), rounds=300)
    assert model.errors.r2 > 0.95
    assert model.errors.coverage > 0.8


@pytest.mark.parametrize("wild_part", ["training", "test"])
def test_the_reported_errors_are_exact_beside_a_wild_target(
    data_of, train_here, slices_of, wild_part
):
    frame = kpis(600)
    tame = getattr(slices_of(data_of(frame, slices=2))[0], wild_part).target[0]
    frame = frame.replace({"mean_delay_ms": {tame: 1e15}})
    data = data_of(frame, slices=2)
    model, tests = train_here(data, rounds=100), [each.test for each in slices_of(data)]
    target = np.hstack([rows.target for rows in tests])
    predicted = model.predict(np.vstack([rows.features for rows in tests]))
    assert np.median(np.abs(predicted / target - 1)) < 0.05
    assert model.errors.mae == pytest.approx(mean_absolute_error(target, predicted), rel=1e-4)
    assert model.errors.r2 == pytest.approx(r2_score(target, predicted), abs=1e-6)


@pytest.mark.parametrize("value", [0.0, 7.25])
def test_a_constant_target_is_predicted_as_it_is(data_of, train_here, value):
    model = train_here(data_of(kpis().assign(mean_delay_ms=value)), rounds=20)
    np.testing.assert_allclose(model.predict(model.background()), value, atol=1e-4)
    assert model.errors.r2 is None


def with_cell(column, value):
    frame = kpis().astype(object)
    frame.loc[5, column] = value
    return frame


@pytest.mark.parametrize(
    ("frames", "options", "message"),
    [
        ([with_cell("users", "many")], {"load": "users"}, "row 7, column 'users': 'many' is not a"),
        ([kpis(), with_cell("mean_delay_ms", np.inf)], {}, "b.csv, row 7, .* is infinite"),
        ([with_cell("users", 1e300)], {"load": "users"}, "row 7, .* is past the limit"),
        ([kpis(), kpis(0)], {}, "b.csv has a header and no rows"),
        ([kpis().assign(mean_delay_ms=np.nan)], {}, "column 'mean_delay_ms' is empty"),
        ([kpis(4)], {}, "too few to train"),
        ([kpis(4)], {"slices": 5}, "too few for 5 slices"),
        ([kpis()], {"slices": 501}, "the limits are 1 and 500"),
        ([kpis(600).assign(who=range(600))], {"slice_column": "who"}, "600 slices"),
        ([kpis().assign(**{f"x{i}": i for i in range(63)})], {}, "65 features; the limit is 64"),
        ([kpis()[["mean_delay_ms"]].assign(id=1)], {}, "no column can serve as a feature"),
        ([kpis()], {"target": "delay"}, "has no column 'delay'"),
        ([kpis()], {"features": ("users", "Mean delay ms")}, "is the target"),
        ([kpis()], {"features": ("users",), "load": "bandwidth"}, "not among the features"),
        (
            [kpis().assign(kind=["embb", "eMBB"] * (len(kpis()) // 2))],
            {"slice_column": "kind"},
            "row 3, column 'kind': 'eMBB' differs from 'embb' only in case",
        ),
        ([kpis()], {"split": "load"}, "`split='load'` needs `load`"),
        ([kpis(), kpis()], {"slices": 3}, "divide one file, not several"),
        ([kpis().assign(at="01/02/2024")], {"time_column": "at"}, "row 2, column 'at'"),
    ],
)
def test_what_cannot_be_trained_on_is_named(data_of, train_here, frames, options, message):
    with pytest.raises(UserError, match=message):
        train_here(data_of(*frames, **options), rounds=2)


def test_frames_in_this_process_train_the_model_that_files_in_actors_do(ray_running, data_of):
    frames = {"a": kpis(seed=1), "b": kpis(seed=2)}
    options = {"target": "mean_delay_ms", "rounds": 30, "summaries": False}
    here = fedslice.train_latency(frames, **options)
    there = fedslice.train_latency(data_of(*frames.values()).files, **options)
    np.testing.assert_array_equal(here.regressor.weights, there.regressor.weights)
