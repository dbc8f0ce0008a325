"""DataFrames as a notebook has them: with an index, durations or numbered columns."""

import numpy as np
import pandas as pd
import pytest

from fedslice import train_latency
from fedslice.common.table_like import as_table

TIMES = pd.date_range("2026-03-02", periods=300, freq="min")


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"users": rng.integers(1, 500, 300), "cpu": rng.choice([1, 2, 4], 300)})
    return frame.assign(delay=2 + frame["users"] / frame["cpu"] / 10)


def trained(rows, target="delay", **options):
    return train_latency(rows, target=target, rounds=3, summaries=False, **options)


def test_an_index_of_times_holds_out_the_rows_that_a_column_would(rows):
    by_index, by_column = trained(rows.set_axis(TIMES)), trained(rows.assign(time=TIMES))
    assert by_index.errors == by_column.errors != trained(rows).errors


def test_an_index_may_name_the_slice_and_is_no_feature_unasked(rows):
    indexed = rows.assign(kind=["a", "b", "c"] * 100, batch=[7, 3] * 150)
    indexed = indexed.set_index(["kind", "batch"])
    model = trained(indexed, slice_column="kind")
    assert (list(model.slices), model.schema.feature_names) == (["a", "b", "c"], ("cpu", "users"))
    answered = model.predict_table(indexed)
    pd.testing.assert_frame_equal(answered.loc[:, :"delay"], indexed)
    np.testing.assert_array_equal(answered["prediction"], model.predict(indexed.reset_index()))


def test_durations_are_read_as_seconds(rows):
    durations = rows.assign(delay=pd.to_timedelta(rows["delay"], "ms"))
    target = trained(durations).schema.target
    assert target.unit == "s"
    np.testing.assert_allclose(target.read(as_table(durations)), rows["delay"] / 1000, rtol=1e-6)


def test_numbered_columns_are_named_by_their_numbers(rows):
    model = trained(rows.set_axis(range(3), axis=1), target=2, features=[0, 1])
    assert (model.schema.target.name, model.schema.feature_names) == ("2", ("0", "1"))
