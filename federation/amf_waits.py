"""Where the two halves meet: a latency model says how long devices wait to register."""

import numpy as np

from fedslice.common import units
from fedslice.common.arrays import FloatArray
from fedslice.common.errors import UserError, naming_key
from fedslice.common.quantities import scaled
from fedslice.envs.scenario import Amf, Registration, Scenario
from fedslice.federation.latency.model import load_model
from fedslice.federation.latency.model.schema import Schema
from fedslice.federation.latency.model.sizing import SizingModel

_MAX_REQUESTS = 100_000


def with_predicted_waits(scenario: Scenario) -> Scenario:
    """Return the scenario with any latency model that it names replaced by its predictions.

    The result stands alone, so that runners and checkpoints need no model folder.
    """
    registration = scenario.registration
    if registration is None or registration.model is None:
        return scenario
    with naming_key("registration.model"):
        model = load_model(registration.model)
        if model.sizing is None:
            raise UserError("the model was trained without `controls` and `load`")
        unit = model.schema.target.known_unit
        if units.dimension_of(unit) != units.TIME:
            raise UserError(
                f"the unit of the model's target is unknown; name its column as in "
                f"'{model.schema.target.name}(ms)', or train with `preset` amf"
            )
    amfs = []
    for index, amf in enumerate(registration.slices):
        with naming_key(f"registration.slices.{index}"):
            waits = _predicted_waits(model.sizing, model.schema, amf)
        amfs.append(Amf(wait_s=tuple(scaled(waits, units.unit_ratio(unit, "s")))))
    return scenario.model_copy(update={"registration": Registration(slices=tuple(amfs))})


def _predicted_waits(sizing: SizingModel, schema: Schema, amf: Amf) -> FloatArray:
    """Return the latency with 1, 2, ... requests above the background, as far as was measured."""
    *controls, load = sizing.inputs
    if set(amf.limits) != set(controls):
        raise UserError(f"limits must give {' and '.join(controls)}")
    requests = np.arange(1, min(int(2 * sizing.settings[-1].max()), _MAX_REQUESTS) + 1)
    columns = dict(zip(schema.feature_names, schema.features, strict=True))
    limits = np.tile(
        [columns[name].parse(amf.limits[name]) for name in controls], (len(requests), 1)
    )
    points = np.column_stack([limits, amf.background_load + requests])
    measured = np.flatnonzero(sizing.covers(points))
    if not len(measured):
        raise UserError(
            f"nothing was measured at these limits with {load} above the background load"
        )
    return sizing.predict(points[: measured[-1] + 1])
