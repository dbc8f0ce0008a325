"""Federated access control and explainable latency prediction for 5G network slices."""
