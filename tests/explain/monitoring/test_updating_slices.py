"""Whose rows an update takes, which slices it keeps, and what a shared copy cannot know."""

from pathlib import Path

import numpy as np
import pytest

from fedslice import UserError, fetch_latency, load_model, train_latency, update_latency

QUICK = {"rounds": 2, "summaries": False}
FORMAT_1 = Path(__file__).parents[2] / "federation/latency/format-1"
NUMBERED = ["slice-1", "slice-2", "slice-3"]


@pytest.fixture(scope="module")
def small(week):
    rows = week(0, 900)
    rows["mean"] *= np.where(rows["tenant"] == "north", 3, 1)
    return train_latency(rows, preset="amf", slice_column="tenant", **QUICK)


def test_real_slices_with_numbered_names_are_kept(week):
    tables = {name: week(seed, 200) for seed, name in enumerate(NUMBERED)}
    for old in (train_latency(tables, preset="amf", **QUICK), load_model(FORMAT_1)):
        new = update_latency(old, {"slice-1": week(4, 200)}, **QUICK)
        assert new.regressor is old.regressor
        assert list(new.slices) == list(old.slices)
        with pytest.raises(UserError, match="say whose rows"):
            update_latency(old, week(4, 200), **QUICK)


def test_simulated_slices_are_dealt_anew_until_one_is_named(week, tmp_path):
    train_latency(week(0, 300), preset="amf", out=tmp_path, **QUICK)
    old = load_model(tmp_path)
    dealt = update_latency(old, week(1, 300), **QUICK)
    assert dealt.regressor is not old.regressor
    assert dealt.training.simulated_slices
    named = update_latency(dealt, {"slice-1": week(2, 200)}, **QUICK)
    assert list(named.slices) == NUMBERED
    assert not named.training.simulated_slices


def test_a_slice_takes_only_its_own_rows_of_a_table(small, week):
    rows = week(1, 600)
    own = update_latency(small, {"north": rows.query("tenant == 'north'")}).slices["north"]
    assert own.trust.rows == 200
    assert update_latency(small, {"north": rows}).slices["north"] == own
    assert update_latency(small.share("north"), rows).slices == {"north": own}
    with pytest.raises(UserError, match="by 'tenant', and none is named 'west'"):
        update_latency(small, {"west": rows})


def test_a_slices_copy_takes_only_its_own_rows_of_a_source(small, week, source, tmp_path):
    rows, files = week(1, 600), {}
    rows["time"] = np.repeat(rows["time"][::3].to_numpy(), 3)
    for name in (*small.schema.feature_names, "mean"):
        files[name] = f"{name}.csv"
        panel = rows.pivot_table(name, "time", "tenant").rename_axis("Time")
        panel.to_csv(tmp_path / files[name])
    path = source(grafana=files, slice_label="tenant", since="2026-03-01T00:00:00Z")
    assert len(fetch_latency(path)) == 600
    new = update_latency(small.share("north"), path)
    assert [(each.name, each.rows) for each in new.trust] == [("north", 200)]


def test_a_model_is_secure_only_if_every_run_was(small, week):
    rows = week(1, 600)
    plain = train_latency(rows, preset="amf", slice_column="tenant", secure=False, **QUICK)
    assert update_latency(small, rows, **QUICK).training.secure
    assert not update_latency(plain, rows, **QUICK).training.secure
    assert not update_latency(small, {"north": rows}).training.secure


def test_a_copy_knows_no_least_headroom_of_slices_that_differ(small, week, tmp_path):
    rows = week(1, 200).drop(columns="tenant")
    assert small.slices_differ
    assert np.isfinite(small.headroom(rows, 6)).any()
    small.share().save(tmp_path)
    joined = update_latency(load_model(tmp_path), {"west": rows})
    for copy in (small.share(), joined):
        assert np.isnan(copy.headroom(rows, 6)).all()
    own = small.share("north").headroom(rows, 6)
    np.testing.assert_array_equal(own, small.headroom(rows, 6, "north"))
    assert update_latency(joined, {"west": rows}, **QUICK).regressor is joined.regressor
