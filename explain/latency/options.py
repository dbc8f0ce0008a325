"""The settings that advice may choose from, and what the sizing model says of each."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError
from fedslice.federation.latency.model import LatencyModel
from fedslice.federation.latency.model.sizing import SizingModel

MAX_SETTINGS = 200_000  # that are evaluated at once


@dataclass(frozen=True)
class Options:
    """Settings of (*controls, load), a row each, under the slice that is slowest at each."""

    settings: FloatArray
    prediction: FloatArray
    upper: FloatArray
    slowest: list[str | None]


def sizing_of(model: LatencyModel) -> SizingModel:
    if model.sizing is not None:
        return model.sizing
    if model.training.epsilon is not None:
        raise UserError(
            "this model cannot give advice, as it was trained with differential privacy"
        )
    raise UserError(
        "this model cannot give advice, as it does not know which columns are limits and which "
        "is the load; name its controls and its load when you train it"
    )


class Sizer:
    """The sizing model of one slice or, with none named, the worst case over all of them."""

    def __init__(self, model: LatencyModel, slice_name: str | None = None) -> None:
        self.shared = sizing_of(model)
        slice_name = slice_name or model.default_slice
        names = model.served_slices if slice_name is None else [slice_name]
        adjustments = {name: model.part_of(name).sizing_adjustment for name in names}
        self.differ = len(set(adjustments.values())) > 1
        self._adjustments = model.sizing_adjustments(slice_name)

    def axes(self, given: Mapping[str, float]) -> list[FloatArray]:
        """Return each input's candidate values, or the one that is given."""
        return [
            np.array([given[name]]) if name in given else values
            for name, values in zip(self.shared.inputs, self.shared.settings, strict=True)
        ]

    def options(self, axes: Sequence[FloatArray], *, between: bool = False) -> Options:
        """Return every mix of these values that is like a measured one, or `between` such."""
        settings = np.stack(np.meshgrid(*axes, indexing="ij"), axis=-1).reshape(-1, len(axes))
        settings = settings[(self.shared.bounds if between else self.shared.covers)(settings)]
        prediction, upper = np.full((2, len(settings)), -np.inf)
        slowest = np.full(len(settings), None)
        for name, adjustment in self._adjustments.items():
            own = self.shared.adjusted(adjustment).interval(settings)
            slower = own.upper > upper
            prediction[slower], upper[slower] = own.prediction[slower], own.upper[slower]
            slowest[slower] = name
        return Options(settings, prediction, upper, slowest.tolist())

    def measured(self, given: Mapping[str, float]) -> Options:
        """Return every setting like a measured one that has the `given` values."""
        return self.options(self.axes(given))


def thinned(axes: Sequence[FloatArray]) -> list[FloatArray]:
    """Return evenly spaced values of each axis, its ends included, of `MAX_SETTINGS` mixes."""
    sizes = [len(axis) for axis in axes]
    while math.prod(sizes) > MAX_SETTINGS:
        sizes[sizes.index(max(sizes))] = int(0.9 * max(sizes))
    return [
        axis[np.linspace(0, len(axis) - 1, size).round().astype(int)]
        for axis, size in zip(axes, sizes, strict=True)
    ]
