"""The double DQN loss (Liu et al., equations 4 and 6)."""

import torch

from fedslice.policies.ddqn.networks import QNetworks
from fedslice.policies.ddqn.replay import Batch


def ddqn_losses(online: QNetworks, target: QNetworks, batch: Batch, gamma: float) -> torch.Tensor:
    """Each device's mean squared error, shape (devices,).

    Their sum leaves every device the gradient that it would have had alone. No transition is
    terminal, since an episode's end only cuts time short.
    """
    with torch.no_grad():
        devices, size, candidates, width = batch.following.shape
        best = online(batch.following).max(dim=-1).indices.flatten()
        place = best + candidates * torch.arange(devices * size)
        chosen_next = batch.following.reshape(-1, width).index_select(0, place)
        y = batch.reward + gamma * target(chosen_next.view(devices, size, width))
    errors: torch.Tensor = y - online(batch.chosen)
    return errors.square().mean(dim=1) * batch.has_data
