"""Experiments of many trials: comparisons and sweeps."""
