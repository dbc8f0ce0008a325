"""The errors that training reports are those that new rows will have."""

import numpy as np
import pandas as pd
import pytest

import fedslice


def train(frame, **options):
    said = []
    options = {"target": "y", "rounds": 200, "summaries": False} | options
    return fedslice.train_latency(frame, notify=said.append, **options), " ".join(said)


def noise(rows, seed):
    return pd.DataFrame(np.random.default_rng(seed).random((rows, 4)) + 1, columns=[*"abcy"])


def test_noise_that_is_repeated_is_not_taken_for_a_pattern():
    model, said = train(pd.concat([noise(200, 0)] * 10).sample(frac=1, random_state=0))
    fresh = model.predict_table(noise(2000, 1))
    assert model.errors.r2 < 0.1
    assert model.errors.mae == pytest.approx((fresh.prediction - fresh.y).abs().mean(), rel=0.25)
    assert "no better than a constant" in said


def test_neighbours_in_time_do_not_vouch_for_each_other():
    # Every column wanders slowly and by itself, so a row is a near copy of the one before it.
    knots, at = noise(100, 0), np.linspace(0, 99, 3000)
    frame = knots.apply(lambda column: np.interp(at, np.arange(100), column))
    by_rows, _ = train(frame)
    times = pd.date_range("2026-03-02", periods=len(frame), freq="min")
    by_time, said = train(frame.assign(time=times))
    assert (by_rows.training.held_out, by_time.training.held_out) == (
        "random rows",
        "stretches of time",
    )
    assert by_rows.errors.r2 > 0.5 > by_time.errors.r2
    assert "no better than a constant" in said


def test_a_row_out_of_range_names_its_column_and_gets_no_reassuring_probability():
    frame = noise(2000, 0).assign(y=lambda rows: rows.y + 10 * rows.a)
    model, said = train(frame)
    assert "constant" not in said
    rows = pd.DataFrame({"a": 1.5, "b": [1.5, 9], "c": 1.5})
    safe, unsafe = (model.predict_table(rows, sla=sla) for sla in (100, 1))
    assert safe.out_of_range.tolist() == ["", "b"]
    assert safe.violation_probability.isna().tolist() == [False, True]
    assert (unsafe.violation_probability > 0.9).all()
