"""Ways of turning the slices' work into one model. None of them knows how messages travel."""

from fedslice.federation.latency.strategies.base import Round, Strategy
from fedslice.federation.latency.strategies.fedavg import FedAvg
from fedslice.federation.latency.strategies.fedprox import FedProx
from fedslice.federation.latency.strategies.robust import TrimmedMean
from fedslice.federation.latency.strategies.summed import SummedGradients

STRATEGIES: dict[str, Strategy] = {
    "summed": SummedGradients(),
    "fedavg": FedAvg(),
    "fedprox": FedProx(),
    "median": TrimmedMean(trimmed_share=0.5),
    "trimmed-mean": TrimmedMean(trimmed_share=0.2),
}

__all__ = ["STRATEGIES", "FedAvg", "FedProx", "Round", "Strategy", "SummedGradients", "TrimmedMean"]
