"""Slices that differ by design each get their own answers."""

import re

import numpy as np
import pandas as pd
import pytest

import fedslice
from fedslice.common.errors import UserError
from fedslice.federation.latency.model.records import Errors, SliceTrust, verdicts

CASES = {  # slice -> (level, rows)
    "20 times": {"urllc": (0.2, 1500), "embb": (1, 1500), "mmtc": (4, 1500)},
    "1,000 times": {"urllc": (0.04, 1500), "embb": (0.8, 1500), "mmtc": (40, 1500)},
    "one small and slow": {"urllc": (2.5, 360), "embb": (1, 2820), "mmtc": (1, 2820)},
}
ROLES = {"target": "latency", "controls": ["cpu"], "load": "sessions", "slice_column": "slice"}


def median_ms(cpu, sessions):
    return 4 + 0.16 * sessions / cpu


def week(case, seed, rows=None):
    random, frames = np.random.default_rng(seed), []
    for name, (level, count) in CASES[case].items():
        count = rows or count
        cpu, sessions = random.choice([1, 2, 4, 8], count), 10 * random.integers(1, 41, count)
        latency = level * median_ms(cpu, sessions) * random.lognormal(0, 0.1, count)
        columns = {"slice": name, "cpu": cpu, "sessions": sessions, "latency": latency}
        frames.append(pd.DataFrame(columns))
    return pd.concat(frames, ignore_index=True)


@pytest.fixture(scope="module")
def trained():
    """Gives a case's model, and what its training said."""
    known = {}

    def train(case):
        if case not in known:
            said = []
            model = fedslice.train_latency(
                week(case, 0), summaries=False, notify=said.append, **ROLES
            )
            known[case] = model, " ".join(said)
        return known[case]

    return train


@pytest.mark.parametrize("case", CASES)
def test_each_slice_does_as_well_as_alone_and_its_intervals_hold(trained, case):
    model, _ = trained(case)
    assert sorted(model.served_slices) == sorted(CASES[case])
    for name, rows in model.predict_table(week(case, 1, rows=3000)).groupby("slice"):
        own = week(case, 0).query("slice == @name")
        alone = fedslice.train_latency(
            {name: own}, target="latency", features=["cpu", "sessions"], summaries=False
        )
        error = (rows.prediction - rows.latency).abs().mean()
        assert error <= 1.05 * (alone.predict(rows) - rows.latency).abs().mean()
        assert 0.85 <= rows.latency.between(rows.lower, rows.upper).mean() <= 0.95


def test_small_slices_with_unlike_noise_each_get_an_interval_that_holds():
    def noisier(seed, rows):
        frame = week("20 times", seed, rows)
        noise = frame["slice"].map({"urllc": 0, "embb": 0.1, "mmtc": 0.25})
        return frame.assign(latency=frame.latency * np.random.default_rng(seed).lognormal(0, noise))

    model = fedslice.train_latency(noisier(2, 700), summaries=False, **ROLES)
    rows = model.predict_table(noisier(3, 3000))
    holds = rows.latency.between(rows.lower, rows.upper).groupby(rows["slice"]).mean()
    assert holds.between(0.85, 0.95).all()


def test_only_a_slice_that_looks_as_if_in_another_unit_is_named():
    frame, said = week("20 times", 0, rows=300), []
    options = {"rounds": 1, "summaries": False, "notify": said.append} | ROLES
    fedslice.train_latency(frame, **options)
    assert not any("another unit" in sentence for sentence in said)
    frame.loc[frame["slice"] == "mmtc", "latency"] *= 250
    model = fedslice.train_latency(frame, **options)
    (warning,) = (sentence for sentence in said if "another unit" in sentence)
    assert re.search("'mmtc' is about [0-9,]+ times larger", warning)
    assert "mmtc" in model.served_slices


def test_advice_for_no_slice_is_safe_for_the_slowest_and_names_it(trained):
    model, _ = trained("one small and slow")
    # At 200 sessions the slow slice has a median of 50 ms on 2 CPUs, and of 30 ms on 4.
    for_all = fedslice.advise(model, {"sessions": 200}, sla=40)
    assert (for_all.recommendation, for_all.binding_slice) == ({"cpu": 4}, "urllc")
    for_one = fedslice.advise(model, {"sessions": 200}, sla=40, slice_name="embb")
    assert (for_one.recommendation, for_one.binding_slice) == ({"cpu": 2}, None)


def test_risks_and_explanations_are_those_of_the_rows_own_slice(trained):
    model, _ = trained("20 times")
    rows = pd.DataFrame({"slice": ["urllc", "embb", "mmtc"], "cpu": 2, "sessions": 200})
    np.testing.assert_allclose(model.predict(rows), [4, 20, 80], rtol=0.05)
    np.testing.assert_allclose(model.violation_probability(rows, 20), [0, 0.5, 1], atol=0.2)
    explainer = fedslice.Explainer(model)
    for (_, row), predicted in zip(rows.iterrows(), model.predict(rows), strict=True):
        explained = explainer.explain_row(row)
        assert explained.base + explained.shap.sum() == pytest.approx(predicted, rel=1e-4)
        assert row["slice"] in explained.sentence
    assert next(iter(explainer.risks(20))) == "mmtc"


def test_a_slice_that_the_model_never_saw_gets_no_reassurance(trained):
    model, _ = trained("20 times")
    row = pd.DataFrame({"slice": ["v2x"], "cpu": 2, "sessions": 200})
    answered = model.predict_table(row, sla=1000).iloc[0]
    assert (answered.in_range, answered.out_of_range) == (False, "slice")
    assert np.isnan(answered.violation_probability)
    with pytest.raises(UserError, match="no slice 'v2x'"):
        fedslice.advise(model, {"sessions": 200}, sla=40, slice_name="v2x")


def test_a_text_column_is_a_feature_in_predictions_and_explanations():
    frame = week("20 times", 0, rows=1500).query("slice == 'embb'").drop(columns="slice")
    frame["region"] = np.resize(["north", "south", "west"], len(frame))
    frame.loc[frame.region == "south", "latency"] *= 3
    model = fedslice.train_latency(frame, target="latency", slices=3, rounds=200)
    rows = pd.DataFrame({"region": ["north", "south", "west"], "cpu": 2, "sessions": 200})
    np.testing.assert_allclose(model.predict(rows), [20, 60, 20], rtol=0.1)
    explainer = fedslice.Explainer(model)
    assert "south adds" in explainer.explain_row(rows.iloc[1]).sentence
    conditions = [each for term in explainer.findings.rules.terms for each in term.conditions]
    assert ["south"] in [each.among for each in conditions]
    assert model.out_of_range(rows.assign(region="east")).tolist() == ["region"] * 3


def test_a_slice_that_does_worse_than_alone_is_told_so():
    errors = Errors(mae=2, rmse=3, r2=0.9, rows=50, coverage=0.9, mae_constant=10)
    trust = [SliceTrust(name, errors=errors, mae_alone=mae) for name, mae in [("a", 1), ("b", 2)]]
    assert verdicts(errors, trust) == [
        "Slice 'a' does worse federated than alone: MAE 2 against 1, on 50 rows."
    ]
