"""FedProx (Li et al., 2020): FedAvg with the term mu/2 |w - w_shared|^2 in each slice's loss."""

from dataclasses import dataclass

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.regressor import Regressor
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.strategies.fedavg import FedAvg


@dataclass(frozen=True)
class FedProx(FedAvg):
    mu: float = 0.01

    def local_gradient(self, local: Regressor, shared: Regressor, batch: Rows) -> FloatArray:
        return local.gradient(batch) + self.mu * (local.weights - shared.weights)
