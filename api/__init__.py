"""Federated access control and explainable latency prediction for 5G network slices.

Access control: `parallel_env`, `train_access`, `evaluate_access` and `compare_access`.
Latency: `train_latency`, `load_model`, `Explainer`, `advise` and `FederatedLatencyRegressor`.
"""

from importlib.metadata import version as _version

import lazy_loader as _lazy_loader

__version__ = _version("fedslice")

# __init__.pyi lists the public names. Each is imported on first use, since torch takes seconds.
__getattr__, __dir__, __all__ = _lazy_loader.attach_stub(__name__, __file__)
