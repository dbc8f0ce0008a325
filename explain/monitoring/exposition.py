"""A status as Prometheus scrapes it. An unknown value is NaN, which no comparison passes."""

import math

from prometheus_client import CollectorRegistry, Gauge, Info, generate_latest

from fedslice.explain.monitoring.status import Status
from fedslice.federation.latency.model import LatencyModel

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

#: Each metric of a slice, with the field of `SliceStatus` that it shows and its help.
SLICE_METRICS = {
    "fedslice_prediction": ("prediction", "The predicted median, in the target's unit."),
    "fedslice_prediction_upper": ("upper", "The upper end of its 90% interval."),
    "fedslice_sla": ("sla", "The SLA, in the target's unit."),
    "fedslice_risk": ("risk", "The probability of exceeding the SLA."),
    "fedslice_headroom": ("headroom", "How much more load the limits bear within the SLA."),
    "fedslice_coverage": ("coverage", "The share of recent rows inside their 90% interval."),
    "fedslice_in_range": ("in_range", "1 if the newest row is like those trained on."),
    "fedslice_model_stale": ("stale", "1 if the recent rows show the model to be stale."),
    "fedslice_data_age_seconds": ("age_s", "The age of the newest row that has every feature."),
}


def exposition(model: LatencyModel, status: Status) -> str:
    registry, schema = CollectorRegistry(), model.schema
    for metric, (field, meaning) in SLICE_METRICS.items():
        gauge = Gauge(metric, meaning, ["slice"], registry=registry)
        for name, own in status.slices.items():
            value = getattr(own, field)
            gauge.labels(name).set(math.nan if value is None else value)
    is_up = Gauge("fedslice_source_up", "1 if the last poll succeeded.", registry=registry)
    is_up.set(status.problem is None)
    Info("fedslice_model", "What the model predicts.", registry=registry).info(
        {
            "target": schema.target.name,
            "unit": schema.target.known_unit,
            "load": schema.load or "",
            "horizon_seconds": f"{schema.horizon_s or 0:g}",
            "trained_at": model.training.trained_at or "",
        }
    )
    return generate_latest(registry).decode()
