"""FedProx (Li et al., 2020): FedAvg with the term mu/2 |w - w_shared|^2 in each slice's loss."""

from dataclasses import dataclass

from fedslice.common.arrays import FloatArray
from fedslice.federation.latency.model.regressor import Regressor
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.strategies.base import require
from fedslice.federation.latency.strategies.fedavg import FedAvg


@dataclass(frozen=True, kw_only=True)
class FedProx(FedAvg):
    """FedAvg with each slice held near the shared weights.

    Parameters
    ----------
    learning_rate
        As in `FedAvg`.
    mu
        How strongly it is held. At 0 this is FedAvg.
    """

    mu: float = 0.01

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.mu >= 0, "`mu` must be zero or more")

    def local_gradient(self, local: Regressor, shared: Regressor, batch: Rows) -> FloatArray:
        pull: FloatArray = self.mu * (local.weights - shared.weights)
        return local.gradient(batch) + pull
