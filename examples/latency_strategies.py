"""Each strategy's test MAE on the AMF measurements, in ten slices, under each split of the rows.

python examples/latency_strategies.py amf-performance.csv
"""

import sys

import pandas as pd

import fedslice

SPLITS = ("iid", "profile", "load")
CASES = (
    *((each, "quantile") for each in ("summed", "trimmed-mean", "median", "fedavg", "fedprox")),
    ("summed", "paper"),
    ("fedavg", "paper"),
)


def mae_of(table: pd.DataFrame, **options) -> float:
    # Masks and summaries take time, and do not change the model.
    model = fedslice.train_latency(
        table, preset="amf", slices=10, secure=False, summaries=False, **options
    )
    return model.errors.mae


def main(path: str, splits: tuple[str, ...] = SPLITS, rounds: int | None = None) -> None:
    table = pd.read_csv(path)
    print(f"{'strategy':14}{'network':10}", *(f"{split:>8}" for split in splits))
    for strategy, network in CASES:
        options = {"strategy": strategy, "network": network, "rounds": rounds}
        errors = [mae_of(table, split=split, **options) for split in splits]
        print(f"{strategy:14}{network:10}", *(f"{mae:8.2f}" for mae in errors), flush=True)


if __name__ == "__main__":
    main(sys.argv[1])
