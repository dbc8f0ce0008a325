"""A trained latency model: all that predicting needs, and nothing of how it was trained."""

from fedslice.federation.latency.model.latency_model import LatencyModel, load_model

__all__ = ["LatencyModel", "load_model"]
