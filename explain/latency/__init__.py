"""Explanations of the federated latency model, and sizing advice (Ben Saad et al., section III)."""
