"""`update`, and what a model records of when it was trained."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from fedslice import UserError, advise, load_model, score_latency, train_latency, update_latency
from fedslice.federation.latency.model.architecture import NETWORKS, SIZING_ARCHITECTURE
from fedslice.federation.latency.model.transfer import transferred

FACTORS = {"east": 1.3, "north": 2.6, "south": 1.3, "west": 0.5}


def changed(rows):
    rows = rows.assign(tenant=np.resize(list(FACTORS), len(rows)))
    return rows.assign(mean=rows["mean"] * rows["tenant"].map(FACTORS))


@pytest.fixture(scope="module")
def updated(model, week):
    return update_latency(model, changed(week(1, 8000)), summaries=False)


def test_an_update_restores_coverage_and_admits_a_slice_in_few_rounds(model, updated, week):
    later = changed(week(2, 8000))
    before, after = score_latency(model, later), score_latency(updated, later)
    print(f"Coverage: {before.coverage:.1%} before and {after.coverage:.1%} after an update")
    assert before.stale
    assert not after.stale
    assert 0.87 <= after.coverage <= 0.93
    assert updated.served_slices == list(FACTORS)
    assert updated.effort.total_rounds < model.effort.total_rounds / 3
    most = {
        name: advise(updated, {"cpu_limit": 2, "ram_limit": 2048}, 8, None, name).most_load
        for name in FACTORS
    }
    assert most["north"] < most["east"] < most["west"]


def test_an_update_beats_as_many_rounds_from_nothing(updated, week):
    rows, rounds = changed(week(1, 8000)), updated.training.rounds
    fresh = train_latency(rows, preset="amf", slice_column="tenant", rounds=rounds, summaries=False)
    assert updated.errors.mae < fresh.errors.mae


def test_a_model_records_when_and_on_what_period_it_was_trained(model, updated, tmp_path):
    assert model.training.period == ("2026-03-02T00:00:00Z", "2026-03-09T00:00:00Z")
    updated.save(tmp_path / "model")
    record = load_model(tmp_path / "model").training
    assert (record.period[0], record.updates) == ("2026-03-09T00:00:00Z", 1)
    assert 0 <= time.time() - pd.Timestamp(record.trained_at).timestamp() < 3600


def test_the_old_networks_carry_over_to_another_encoding_and_scale(model, week):
    other = train_latency(week(3).query("n > 100"), preset="amf", rounds=1, summaries=False)
    rows, target = other.background(500), other.target_histogram
    columns = [model.schema.feature_names.index(name) for name in model.sizing.inputs]
    sizing = SIZING_ARCHITECTURE.untrained(
        [other.histograms[at] for at in columns], target, 0, [-1, -1, 1]
    )
    for old, untrained, points in [
        (model.regressor, NETWORKS["quantile"].untrained(other.histograms, target, 0), rows),
        (model.sizing.regressor, sizing, rows[:, columns]),
    ]:
        ratios = transferred(old, untrained).predict(points) / old.predict(points)
        assert np.quantile(np.abs(np.log(ratios)), 0.9) < 0.03


def test_a_newcomer_alone_gets_a_part_and_changes_nothing_else(model, week):
    rows, said = week(1).drop(columns="tenant").eval("mean = mean * 3"), []
    for old in (model, model.share()):
        new = update_latency(old, {"west": rows}, notify=said.append)
        later = week(2).eval("mean = mean * 3").assign(tenant="west")
        assert 0.85 <= score_latency(new, later).coverage <= 0.95
        assert new.regressor is old.regressor
        assert new.share().slices == {}
        assert {name: new.slices[name] for name in old.slices} == old.slices
    assert "no rows of 'east', 'north' and 'south'" in said[0]


def test_a_slice_that_has_left_is_dropped_only_when_asked(model, week):
    rows = week(1).query("tenant != 'east'")
    new = update_latency(model, rows, drop=["east"], rounds=2, summaries=False)
    assert list(new.slices) == ["north", "south"]
    assert new.regressor is not model.regressor
    with pytest.raises(UserError, match="`drop` names 'north', whose rows are given"):
        update_latency(model, rows, drop=["north"])


def test_an_update_in_place_loses_nothing_if_it_fails_and_leaves_no_old_checkpoint(week, tmp_path):
    options = {"rounds": 2, "summaries": False, "out": tmp_path}
    old = train_latency(week(0, 600), preset="amf", **options)
    with pytest.raises(UserError, match="no column 'n'"):
        update_latency(old, week(1, 600).drop(columns="n"), force=True, **options)
    assert load_model(tmp_path).errors == old.errors
    update_latency(old, week(1, 600), force=True, **options)
    assert load_model(tmp_path).training.updates == 1
    assert not list(tmp_path.glob("checkpoint*"))


def test_a_private_run_tells_no_period_and_takes_no_update_or_horizon(model, week, monkeypatch):
    rows = week(1)
    private = replace(model, training=replace(model.training, epsilon=3, period=None))
    monkeypatch.setattr("fedslice.scripts.workflows.latency.train", lambda *_, **__: private)
    described = train_latency(rows, preset="amf", epsilon=3, summaries=False)
    assert (described.training.period, described.effort.total_rounds) == (None, 0)
    with pytest.raises(UserError, match="differential privacy cannot be updated"):
        update_latency(private, rows)
    with pytest.raises(UserError, match="`epsilon` covers single rows"):
        train_latency(rows, preset="amf", epsilon=3, horizon="1h")


@pytest.mark.slow
def test_the_command_updates_from_files_and_keeps_the_old_model(model, week, fedslice, tmp_path):
    model.save(tmp_path / "old")
    changed(week(1)).to_csv(tmp_path / "new.csv", index=False)
    arguments = "latency", "update", "old", "new.csv", "--out"
    assert "--force" in fedslice.error(*arguments, "old", cwd=tmp_path)
    told = fedslice.json(*arguments, "new", cwd=tmp_path)
    assert list(told["slices"]) == list(FACTORS)
    assert told["total_rounds"] < model.effort.total_rounds / 3
    fedslice.run("latency", "explain", "new", "--sla", "8s", "--out", "report", cwd=tmp_path)


@pytest.mark.slow
def test_the_amfs_later_rows_pass_until_they_change_and_again_after_an_update(real_data):
    rows = pd.read_csv(real_data("amf/amf-performance.csv"))
    rows["tenant"] = np.random.default_rng(0).choice(list("abcde"), len(rows))
    earliest, rest = rows[: len(rows) * 7 // 10], rows[len(rows) * 7 // 10 :]
    model = train_latency(earliest, preset="amf", slice_column="tenant", summaries=False)
    print("As measured:", (healthy := score_latency(model, rest)).summary)
    assert not healthy.stale

    for name, factor in (("30% slower", 1.3), ("One slice doubled", 1 + (rest["tenant"] == "c"))):
        slower, half = rest.assign(mean=rest["mean"] * factor), len(rest) // 2
        new = update_latency(model, slower[:half], summaries=False)
        before, after = score_latency(model, slower), score_latency(new, slower[half:])
        rounds = new.effort.total_rounds, model.effort.total_rounds
        print(f"{name}: {before.summary}\nUpdated in {rounds[0]} of {rounds[1]}: {after.summary}")
        assert before.stale
        assert not after.stale
        assert 0.87 <= after.coverage <= 0.93
        assert rounds[0] < rounds[1] / 3
