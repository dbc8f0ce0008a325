"""A script such as a user would write, which the tests run and type-check."""

import json
from typing import Any, assert_type

import numpy as np
import pandas as pd
from numpy.typing import NDArray

import fedslice

env = fedslice.parallel_env("paper", devices=8)
scenario = fedslice.access_scenario("paper", devices=6, slots=10)
run = fedslice.train_access(scenario, method="fdrl", rounds=2, out="runs/a")
efficiency = fedslice.evaluate_access(run, scenario, episodes=2)["efficiency"]
results = fedslice.compare_access(
    scenario, methods=["fdrl", "a3"], out="runs/c", seeds=1, rounds=2, episodes=2
)


def measured(seed: int) -> pd.DataFrame:
    rng = np.random.default_rng(seed)
    rows = pd.DataFrame({"n": rng.integers(10, 400, 400), "cpu": rng.integers(1, 5, 400)})
    return rows.assign(delay=(2 + rows["n"] / rows["cpu"] / 10) * rng.lognormal(0, 0.02, 400))


measured(2).to_csv("east.csv", index=False)
model = fedslice.train_latency(
    {"north": measured(0), "south": measured(1), "east": "east.csv"},
    target="delay",
    controls=["cpu"],
    load="n",
    rounds=300,
)
frame = measured(3)
medians = model.predict(frame)
table = model.predict_table(frame, sla=20)
model.save("m")
loaded = fedslice.load_model("m")
explanation = fedslice.Explainer(model).explain_row(frame.iloc[0])
advice = fedslice.advise(model, {"n": 300}, sla=20)
regressor = fedslice.FederatedLatencyRegressor(rounds=300).fit(
    frame[["n", "cpu"]], frame["delay"], groups=np.resize(["north", "south", "east"], len(frame))
)

assert_type(run.rounds, int)
assert_type(results, pd.DataFrame)
assert_type(medians, NDArray[np.floating[Any]])
assert_type(table, pd.DataFrame)
assert_type(loaded, fedslice.LatencyModel)
assert_type(explanation.sentence, str)
assert_type(regressor.model_, fedslice.LatencyModel)
assert_type(fedslice.__version__, str)

found = {
    "source": fedslice.__file__,
    "agents": len(env.possible_agents),
    "efficiency": efficiency,
    "compared": results.groupby("method")["efficiency"].mean().to_dict(),
    "error": np.median(np.abs(medians / frame["delay"] - 1)),
    "columns": list(table.columns),
    "reloaded": np.array_equal(loaded.predict(frame), medians),
    "explained": explanation.prediction / medians[0],
    "advice": advice.recommendation,
    "score": regressor.score(frame[["n", "cpu"]], frame["delay"]),
}
print(json.dumps(found))
