"""`score`: its figures against plain arithmetic, and its verdict against known truth."""

import json

import numpy as np
import pytest
from scipy.stats import binomtest, ks_2samp

from fedslice import UserError, score_latency
from fedslice.explain.monitoring.drift import distance
from fedslice.explain.monitoring.staleness import least_share


def test_the_figures_are_those_of_predict_by_slice_and_by_day(model, week):
    rows = week(1).sample(frac=1, random_state=0)
    rows.iloc[:5, rows.columns.get_loc("n")] = np.nan
    score, answers = score_latency(model, rows, sla="8s"), model.predict_table(rows, sla=8)[5:]
    groups = [
        (score, answers),
        (score.slices["north"], answers[answers["tenant"] == "north"]),
        (score.days["2026-03-10"], answers[answers["time"].dt.day == 10]),
    ]
    for found, own in groups:
        measured = own["mean"] / 1e6
        assert found.rows == len(own)
        assert found.mae == pytest.approx((own["prediction"] - measured).abs().mean())
        assert found.bias == pytest.approx((own["prediction"] - measured).mean(), abs=1e-6)
        assert found.coverage == measured.between(own["lower"], own["upper"]).mean()
        assert found.violations == (measured > 8).mean()
        assert found.risk == pytest.approx(own["violation_probability"].mean(), abs=1e-5)
    assert (score.incomplete_rows, len(score.days)) == (5, 7)
    assert json.loads(json.dumps(score.as_dict(), allow_nan=False))["stale"] is False


def test_at_most_one_of_twenty_healthy_weeks_is_called_stale(model, week):
    scores = [score_latency(model, week(seed)) for seed in range(1, 21)]
    print("Healthy weeks called stale:", sum(each.stale for each in scores))
    assert sum(each.stale for each in scores) <= 1
    assert not any(each.drifted for each in scores)


@pytest.mark.parametrize(("factor", "word"), [(1.3, "above"), (0.7, "below")])
def test_a_change_of_thirty_percent_is_stale(model, week, factor, word):
    score = score_latency(model, week(1).eval(f"mean = mean * {factor}"))
    assert score.stale
    assert f"{word} the prediction" in score.reason
    assert (score.bias < 0) == (factor > 1)


def test_one_slice_that_doubles_is_named_however_small(model, week):
    rows = week(1)
    rows = rows[(rows["tenant"] != "south") | (rows.index < 90)]
    score = score_latency(model, rows.assign(mean=rows["mean"] * (1 + (rows["tenant"] == "south"))))
    assert score.stale
    assert score.coverage > 0.85
    assert [name for name, own in score.slices.items() if own.stale] == ["south"]


def test_a_change_in_the_last_days_or_in_the_spread_alone_is_stale(model, week):
    rows = week(1)
    late = score_latency(model, rows.assign(mean=rows["mean"] * (1 + (rows["time"].dt.day > 13))))
    assert late.stale
    assert [day.stale for day in late.days.values()] == [False] * 5 + [True] * 2
    noise = np.random.default_rng(0).lognormal(0, 0.15, len(rows))
    assert "intervals hold" in score_latency(model, rows.assign(mean=rows["mean"] * noise)).reason


def test_a_feature_that_drifts_is_named_and_does_not_make_the_model_stale(model, week):
    rows = week(1, 6000).query("n > 250")
    score = score_latency(model, rows)
    assert next(iter(score.drifted)) == "n"
    assert "cpu_limit" not in score.drifted
    assert not score.stale
    truth = ks_2samp(rows["n"], week(0, 6000)["n"]).statistic
    assert distance(model.histograms[-1], rows["n"].to_numpy()) == pytest.approx(truth, abs=0.02)


def test_too_few_rows_are_never_called_healthy(model, week):
    rows = week(1)
    with pytest.raises(UserError, match="9 complete rows are too few"):
        score_latency(model, rows[:9])
    score = score_latency(model, rows.assign(tenant=["west"] * 3 + ["north"] * (len(rows) - 3)))
    assert score.slices["west"].stale is None
    assert "too few rows to judge 'west'" in score.summary


def test_tables_take_their_slices_from_their_names(model, week, tmp_path):
    rows = week(1).drop(columns="tenant")
    rows[:500].to_csv(tmp_path / "north.csv", index=False)
    rows[500:].to_parquet(tmp_path / "east.parquet")
    both = score_latency(model, [tmp_path / "north.csv", tmp_path / "east.parquet"])
    assert {name: own.rows for name, own in both.slices.items()} == {"east": 2500, "north": 500}
    assert len(both.days) == 7
    for alone in (
        score_latency(model, tmp_path / "north.csv"),
        score_latency(model, rows[:500], slice_name="north"),
    ):
        assert alone.slices["north"].mae == pytest.approx(both.slices["north"].mae)
    with pytest.raises(UserError, match="apply only to sources"):
        score_latency(model, rows, since="1d")


def test_the_bound_is_the_binomials_for_independent_rows_and_wider_for_runs():
    alternating = np.arange(600) % 2 == 0
    exact = binomtest(300, 600, alternative="greater").proportion_ci(0.99).low
    assert least_share(alternating, 0.01) == pytest.approx(exact)
    assert least_share(np.repeat(alternating[:30], 20), 0.01) < exact - 0.15


def test_the_command_exits_with_1_when_the_model_is_stale(model, week, fedslice, tmp_path):
    model.save(tmp_path / "model")
    week(1).to_csv(tmp_path / "healthy.csv", index=False)
    week(1).eval("mean = mean * 2").to_csv(tmp_path / "slow.csv", index=False)
    printed = fedslice.run("latency", "score", "model", "healthy.csv", "--sla", "8", cwd=tmp_path)
    assert "The model is not stale." in printed.stdout
    told = fedslice.json("latency", "score", "model", "slow.csv", cwd=tmp_path, status=1)
    assert {"mae", "bias", "coverage", "stale"} <= told["slices"]["north"].keys() & told.keys()
