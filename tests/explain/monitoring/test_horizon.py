"""Predicting ahead from recent history."""

import numpy as np
import pandas as pd
import pytest

from fedslice import Explainer, UserError, load_model, score_latency, train_latency, update_latency
from fedslice.common.table_like import as_table
from fedslice.common.tables import read_table
from fedslice.federation.latency.model.schema import Column, Schema

SCHEMA = Schema(Column("delay", "ms"), (Column("load"),), slice_column="cell").looking_ahead(5)


def irregular(rows=300):
    random = np.random.default_rng(0)
    times = 1.7e9 + random.exponential(0.5, rows).cumsum()
    columns = {"time": times, "cell": random.choice(["a", "b"], rows), "load": random.random(rows)}
    return pd.DataFrame(columns | {"delay": random.lognormal(3, 1, rows)}).sample(
        frac=1, random_state=0
    )


def waves(seed, rows=1500):
    """The delay follows a load that rises and falls each minute, ten seconds late."""
    random, seconds = np.random.default_rng(seed), np.arange(rows)
    load, earlier = (50 + 40 * np.sin((seconds - lag) * 2 * np.pi / 60 + seed) for lag in (0, 10))
    times = pd.Timestamp("2026-03-02", tz="UTC") + pd.to_timedelta(seconds, "s")
    delay = earlier * random.lognormal(0, 0.05, rows)
    return pd.DataFrame({"time": times, "load": load, "delay_ms": delay})


@pytest.fixture(scope="module")
def ahead():
    slices = {"a": waves(0), "b": waves(1)}
    return train_latency(slices, target="delay", horizon="10s", rounds=200, summaries=False)


def test_history_and_outcomes_are_those_that_a_plain_search_finds():
    rows = irregular()
    features, outcomes = SCHEMA.feature_array(rows), SCHEMA.outcomes(as_table(rows))
    for row, found, outcome in zip(rows.itertuples(), features, outcomes, strict=True):
        own = rows[rows["cell"] == row.cell]
        ages = row.time - own["time"]
        short, one, long = (own["delay"][ages.between(0, span)] for span in (1, 5, 20))
        expected = [
            row.load,
            row.delay,
            short.mean(),
            one.mean(),
            long.mean(),
            one.min(),
            one.max(),
        ]
        assert found == pytest.approx(expected)
        off = (ages + 5).abs()
        later = own["delay"][off.idxmin()] if off.min() <= 1.25 else np.nan
        assert outcome == pytest.approx(later, nan_ok=True)


@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_no_later_row_reaches_a_feature(share):
    rows = irregular()
    is_later = (rows["time"] > rows["time"].quantile(share)).to_numpy()
    altered = rows.assign(**{name: rows[name] + 1000 * is_later for name in ("delay", "load")})
    original = SCHEMA.feature_array(rows)[~is_later]
    np.testing.assert_array_equal(SCHEMA.feature_array(altered)[~is_later], original)
    np.testing.assert_array_equal(SCHEMA.feature_array(rows[~is_later]), original)
    outcomes = [SCHEMA.outcomes(as_table(each))[~is_later] for each in (rows, altered)]
    assert np.nanmax(outcomes[1] - outcomes[0]) == pytest.approx(1000)  # which they should reach


def test_it_predicts_ahead_and_reports_its_error_beside_same_as_now(ahead, tmp_path):
    ahead.save(tmp_path / "model")
    rows = waves(2)
    now, later = rows["delay_ms"].to_numpy()[:-10], rows["delay_ms"].to_numpy()[10:]
    naive = np.abs(later - now).mean()
    assert np.abs(load_model(tmp_path / "model").predict(rows)[:-10] - later).mean() < naive / 2
    assert ahead.errors.mae_same_as_now == pytest.approx(naive, rel=0.1)
    score = score_latency(ahead, rows)
    assert score.mae_same_as_now == pytest.approx(naive, rel=0.01)
    assert not score.stale


def test_a_row_that_gives_its_history_is_explained_and_the_model_updated(ahead):
    features = ahead.schema.feature_array(waves(2))[100]
    explained = Explainer(ahead).explain_row(
        dict(zip(ahead.schema.feature_names, features, strict=True))
    )
    assert explained.prediction == pytest.approx(ahead.predict(waves(2))[100], rel=1e-4)
    assert explained.base + explained.shap.sum() == pytest.approx(explained.prediction, rel=1e-4)
    new = update_latency(ahead, {"a": waves(3), "b": waves(4)}, rounds=10, summaries=False)
    assert new.errors.mae < new.errors.mae_same_as_now / 2


def test_it_says_when_the_past_tells_nothing():
    walk = np.exp(np.random.default_rng(0).normal(0, 0.02, 2000).cumsum())
    said, rows = [], waves(0, 2000).assign(delay_ms=walk)
    options = {"horizon": 3, "rounds": 50, "summaries": False, "notify": said.append}
    train_latency({"a": rows}, target="delay", **options)
    assert "The past says little about 3s ahead" in said[-1]


@pytest.mark.parametrize(
    ("rows", "horizon", "message"),
    [
        (waves(0).drop(columns="time"), "5s", "`horizon` needs the rows' times"),
        (waves(0), "100ms", "a multiple of the rows' step"),
        (waves(0), "soon", "`horizon`: 'soon' is no duration"),
        (pd.concat([waves(0), waves(1)]), "5s", "many rows have the same time"),
    ],
)
def test_rows_that_cannot_be_followed_in_time_are_refused(rows, horizon, message):
    with pytest.raises(UserError, match=message):
        train_latency(rows, target="delay", horizon=horizon)


@pytest.mark.slow
def test_on_drives_it_has_not_seen_it_errs_15_percent_less_than_the_recent_past(real_data):
    drives = {file.stem: read_table(file) for file in sorted(real_data("drive-rural").iterdir())}
    folds, covered = [], []
    for fold in range(3):
        held_out = list(drives)[fold::3]
        others = {name: each.frame for name, each in drives.items() if name not in held_out}
        model = train_latency(others, target="delay(ms)", horizon="5s", summaries=False)
        features = np.vstack([model.schema.feature_array(drives[name]) for name in held_out])
        later = np.concatenate([model.schema.outcomes(drives[name]) for name in held_out])
        features, later = features[~np.isnan(later)], later[~np.isnan(later)]
        found, now = model.interval(features), model.schema.anchor
        guesses = np.column_stack([found.prediction, features[:, now : now + 4]])
        folds.append(np.abs(np.log(guesses / later[:, None])))
        covered += [*(found.lower <= later) & (later <= found.upper)]
    forecast, *baselines = np.vstack(folds).mean(axis=0)
    print("The forecast, the last value and its means:", [each.mean(axis=0) for each in folds])
    print(f"In all {forecast:.3f}, {np.round(baselines, 3)}; coverage {np.mean(covered):.0%}")
    assert forecast < 0.85 * min(baselines)


@pytest.mark.slow
def test_the_commands_train_predict_and_explain_ahead_from_an_export(fedslice, source, tmp_path):
    rows = waves(0, 600)
    rows.to_csv(tmp_path / "rows.csv", index=False)
    for name in ("load", "delay_ms"):
        rows[["time", name]].to_csv(tmp_path / f"{name}.csv", index=False)
    path = source(grafana={"load": "load.csv", "delay_ms": "delay_ms.csv"})
    options = "--target", "delay", "--horizon", "10s", "--rounds", 100, "--slices", 2
    told = fedslice.json("latency", "train", path, *options, "--out", "model", cwd=tmp_path)
    assert told["horizon_seconds"] == 10
    assert told["mae"] < told["mae_same_as_now"]
    fedslice.run("latency", "predict", "model", "rows.csv", "--out", "out.csv", cwd=tmp_path)
    assert pd.read_csv(tmp_path / "out.csv")["prediction"].notna().all()
    fedslice.run("latency", "explain", "model", "rows.csv", "--out", "report", cwd=tmp_path)
