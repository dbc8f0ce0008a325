"""Train a latency model from Python, hand the slices a task of your own, and predict.

    python examples/latency_federation.py

The three slices' rows are synthetic. Each file is opened only by the actor that hosts its slice.
"""

import tempfile
from pathlib import Path

import numpy as np

from fedslice.common.cluster import start_ray
from fedslice.federation.latency.joining import open_federation
from fedslice.federation.latency.settings import Settings
from fedslice.federation.latency.sources import Data
from fedslice.federation.latency.synthetic import write_synthetic_amf
from fedslice.federation.latency.tasks import Reply, SliceData
from fedslice.federation.latency.training import train

SLA_S = 10.0


def count_violations(data: SliceData) -> Reply[None]:
    """Runs at each slice. The orchestrator learns the totals, and no slice's own counts."""
    latency_s = data.training.target
    return Reply({"broken": np.sum(latency_s > SLA_S), "rows": np.array(len(latency_s))})


def main() -> None:
    start_ray()
    with tempfile.TemporaryDirectory() as folder:
        files = tuple(Path(folder, f"{name}.csv") for name in ("broadband", "sensors", "vehicles"))
        for seed, file in enumerate(files):
            write_synthetic_amf(file, rows=2000, seed=seed)
        with open_federation(Data(files, preset="amf"), notify=print) as (federation, schema):
            totals = federation.run(count_violations).totals
            model = train(federation, schema, Settings(rounds=500))

    print(f"Synthetic data: {totals['broken'] / totals['rows']:.0%} of rows exceed {SLA_S:g} s.")
    for entry in model.trust:
        assert entry.errors
        print(
            f"{entry.name}: MAE {entry.mae_alone:.2f} s alone, {entry.errors.mae:.2f} s federated"
        )

    # cpu_limit, ram_limit, cpu_usage, ram_usage and n, as in model.schema.feature_names
    row = np.array([[2, 2048, 0.9, 6e8, 250]])
    interval, risk = model.interval(row), model.violation_probability(row, SLA_S)
    print(
        f"250 attach requests on 2 CPUs take {interval.prediction[0]:.1f} s "
        f"({interval.lower[0]:.1f} to {interval.upper[0]:.1f}); the SLA's risk is {risk[0]:.0%}."
    )


if __name__ == "__main__":
    main()
