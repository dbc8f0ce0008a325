"""The figures of Ben Saad et al. as numbers, for docs/reproduction.md.

Usage: python examples/latency_paper.py amf-performance.csv
"""

import sys

import numpy as np
import pandas as pd
from lime.lime_tabular import LimeTabularExplainer
from scipy.stats import linregress

import fedslice


def largest_effect(findings, feature, low, high):
    """How far a feature moves the mean prediction, at loads between `low` and `high`."""
    surface = next(each for each in findings.surfaces if set(each.features) == {"n", feature})
    axis = surface.features.index("n")
    loads, by_load = np.array(surface.values[axis]), np.moveaxis(surface.predictions, axis, 0)
    return np.ptp(by_load[(low <= loads) & (loads < high)], axis=1).max().round()


def lime_with_quartiles(model, rows, count):
    """The weight of the top quartile of the load, and the median R2, under lime's defaults."""
    lime = LimeTabularExplainer(rows, mode="regression", random_state=0)
    sample = np.random.default_rng(0).permutation(rows)[:count]
    fits = [lime.explain_instance(row, model.predict) for row in sample]
    weights = np.array([dict(fit.local_exp[1])[4] for fit in fits])
    return weights[sample[:, 4] > 240].mean(), np.median([fit.score for fit in fits])


def figures(table, lime_rows=200, **options):
    model = fedslice.train_latency(table, preset="amf", slices=10, **options)
    found = fedslice.Explainer(model).findings
    unfiltered = found.unfiltered_rules.terms
    rules = [term for term in found.rules.terms if term.type == "rule"]
    on_load = [any(each.feature == "n" for each in rule.conditions) for rule in rules]
    linear = {t.conditions[0].feature: t.coefficient for t in unfiltered if t.type == "linear"}
    loads, means = np.array([found.curves["n"].values, found.curves["n"].predictions])
    line = linregress(loads[loads > 200], means[loads > 200])
    lime_weight, lime_r2 = lime_with_quartiles(model, model.read(table).features, lime_rows)
    return {
        "test MAE": model.errors.mae,
        "2: terms at 0": f"{sum(t.coefficient == 0 for t in unfiltered)} of {len(unfiltered)}",
        "2: seconds for each request": linear["n"],
        "3: rules on the requests": f"{sum(on_load)} of {len(rules)}",
        "3: fidelity": found.rules.fidelity,
        "4a: R2 and slope": np.round([line.rvalue**2, line.slope], 2),
        "4b: CPU used, below 300": largest_effect(found, "cpu_usage", 0, 300),
        "4c: CPU used, above 300": largest_effect(found, "cpu_usage", 300, np.inf),
        "4: CPU used, correlation": table["cpu_usage"].corr(table["n"]),
        "5: LIME's weight": lime_weight,
        "5: its R2, and ours": np.round([lime_r2, found.lime_median_r2], 2),
        "6: mean at each CPU limit": np.round(found.curves["cpu_limit"].predictions).tolist(),
        "9: CPU limit, above 200": largest_effect(found, "cpu_limit", 200, np.inf),
        "9: RAM used, above 300": largest_effect(found, "ram_usage", 300, np.inf),
        "9: RAM limit, above 300": largest_effect(found, "ram_limit", 300, np.inf),
    } | {
        f"6 to 8: order by {method}": " ".join(sorted(ranks, key=lambda name: ranks[name].rank))
        for method, ranks in found.importance.items()
    }


RUNS = {
    "The paper's network": {"network": "paper", "strategy": "fedavg"},
    "Default": {},
    "Seed 1": {"seed": 1},
    "Seed 2": {"seed": 2},
}

if __name__ == "__main__":
    for name, options in RUNS.items():
        print(f"\n{name}\n{pd.Series(figures(pd.read_csv(sys.argv[1]), **options)).to_string()}")
