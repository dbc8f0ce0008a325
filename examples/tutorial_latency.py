"""A first tour of latency prediction: train across slices, predict, explain, and size a slice.

    python examples/tutorial_latency.py

The measurements are made up here, so that you can check the answers against `true_delay_ms`.
It writes to runs/tutorial-latency.
"""

import numpy as np
import pandas as pd
from sklearn.model_selection import KFold, cross_val_score

import fedslice

rng = np.random.default_rng(0)


def true_delay_ms(table: pd.DataFrame) -> "pd.Series[float]":
    return 4 + table["users"] / (10 * table["cpus"])


def measure(rows: int) -> pd.DataFrame:
    table = pd.DataFrame({"users": rng.integers(10, 500, rows), "cpus": rng.integers(1, 9, rows)})
    return table.assign(delay=true_delay_ms(table) * rng.lognormal(0, 0.05, rows))


# Each slice has a table of its own: a DataFrame, as here, or a file. They share no row.
tables = {name: measure(800) for name in ("broadband", "sensors", "vehicles")}

# `controls` are what a slice manager sets, and `load` is what users bring. Advice needs both.
model = fedslice.train_latency(tables, target="delay", controls=["cpus"], load="users", rounds=400)
print(model, end="\n\n")

# Predictions come with a 90% interval, and with the risk of breaking an SLA of 20 ms.
plans = pd.DataFrame({"users": [100, 300, 300], "cpus": [2, 2, 4]})
answers = model.predict_table(plans, sla=20).assign(truth=true_delay_ms(plans))
print(answers.round(2).to_string(), end="\n\n")

# Why is the second plan slow? And how many CPUs do 300 users need?
print(fedslice.Explainer(model).explain_row(plans.iloc[1]).sentence)
print(fedslice.advise(model, {"users": 300}, sla=20).reason, end="\n\n")

# A saved model opens with `fedslice.load_model`, in the commands, and with `fedslice serve`.
model.save("runs/tutorial-latency", force=True)

# The same model is a scikit-learn estimator, whose groups are the slices.
pooled = pd.concat(tables, names=["slice"]).reset_index("slice")
scores = cross_val_score(
    fedslice.FederatedLatencyRegressor(rounds=200),
    pooled[["users", "cpus"]],
    pooled["delay"],
    params={"groups": pooled["slice"]},
    cv=KFold(3, shuffle=True, random_state=0),
)
print(f"Cross-validated R2: {scores.mean():.3f}")
