"""Opening a model that release 0.1 stored. It predicts as it did then."""

import json
from typing import Any

import numpy as np
import safetensors.numpy

from fedslice.common.folders import Contents
from fedslice.federation.latency.model.archive import join_arrays, split_arrays
from fedslice.federation.latency.model.histograms import Histogram
from fedslice.federation.latency.model.occupancy import rarities_of


def to_format_2(old: Contents) -> Contents:
    """Set apart what describes each slice, and keep of the grids only where they were measured."""
    arrays = safetensors.numpy.load(old.files["weights.safetensors"])
    model = join_arrays(old.description["model"], arrays)
    summaries = json.loads(old.files["summaries.json"])
    slas, risks = summaries.pop("slas", None), summaries.pop("risks", {})
    bounds = model["calibration"].pop("slice_bounds")

    files = {"summaries.json": json.dumps(summaries).encode()} if summaries else {}
    for number, trust in enumerate(model.pop("trust"), start=1):
        name = trust["name"]
        risk = {"slas": slas, "shares": risks[name]} if name in risks else None
        part = {"trust": trust, "score_bounds": bounds.get(name), "risk": risk}
        files[f"slices/{number:03d}.json"] = json.dumps(part).encode()

    model["slice_calibration"] = model["calibration"]
    grids, schema = model["grids"], model["schema"]
    grids["rarities"] = rarities_of(grids["counts"], len(grids["edges"]))
    _forget_counts(grids)
    if model["sizing"]:
        _forget_counts(model["sizing"]["grid"])
        _round_settings(model)
    for column in (schema["target"], *schema["features"]):
        column["binary_sizes"] = True

    described, arrays = split_arrays(model)
    files["weights.safetensors"] = safetensors.numpy.save(arrays)
    return Contents({"model": described}, files)


def _round_settings(model: dict[str, Any]) -> None:
    sizing, names = model["sizing"], [column["name"] for column in model["schema"]["features"]]
    sizing["settings"] = [
        np.unique(Histogram(**model["histograms"][names.index(name)]).rounded(values))
        for name, values in zip(sizing["inputs"], sizing["settings"], strict=True)
    ]


def _forget_counts(grid: dict[str, Any]) -> None:
    grid["measured"] = grid.pop("counts") > 0
