"""The last stage of training, in which the slices explain the model on their own rows."""

from fedslice.explain.latency.summaries.stage import summarise

__all__ = ["summarise"]
