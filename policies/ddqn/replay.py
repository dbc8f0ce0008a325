"""What devices remember. A transition is one row of numbers, so that a batch is one lookup."""

from typing import NamedTuple

import numpy as np
import torch

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.envs.features import FEATURES

NEXT_CANDIDATES = 3  # the best few are enough for the target's argmax
_MAX_ROWS = 1_000_000  # over all devices, 200 to 300 MB


class Batch(NamedTuple):
    chosen: torch.Tensor  # the features of the candidate taken, (devices, batch, features)
    reward: torch.Tensor  # (devices, batch)
    following: torch.Tensor  # of the next slot's best, (devices, batch, candidates, features)
    has_data: torch.Tensor  # (devices,)


def row_length(features: int) -> int:
    return (1 + NEXT_CANDIDATES) * features + 1


def unpack(rows: FloatArray) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return views of the three parts that `pack` joined."""
    width = rows.shape[-1] // (1 + NEXT_CANDIDATES)
    following = rows[..., width + 1 :].reshape(*rows.shape[:-1], NEXT_CANDIDATES, width)
    return rows[..., :width], rows[..., width], following


def pack(chosen: FloatArray, reward: FloatArray, following: FloatArray) -> FloatArray:
    parts = (
        chosen,
        reward[..., None],
        following.reshape(*reward.shape, NEXT_CANDIDATES * chosen.shape[-1]),
    )
    return np.concatenate(parts, axis=-1, dtype=np.float32)


class Replay:
    """A ring of transitions for each device. No device ever draws from another's."""

    def __init__(self, devices: int, capacity: int, features: int = len(FEATURES)) -> None:
        capacity = min(capacity, _MAX_ROWS // devices)
        self._rows = np.zeros((capacity, devices, row_length(features)), dtype=np.float32)
        self.written: IntArray = np.zeros(devices, dtype=np.int64)

    def add(self, rows: FloatArray, valid: BoolArray) -> None:
        """Remember the valid ones of (steps, devices) transitions."""
        step, device = np.nonzero(valid)
        place = self.written + valid.cumsum(axis=0) - 1
        self._rows[place[step, device] % len(self._rows), device] = rows[step, device]
        self.written = self.written + valid.sum(axis=0)

    def sample(self, size: int, generator: np.random.Generator) -> Batch:
        capacity, devices, length = self._rows.shape
        held = np.minimum(self.written, capacity)[:, None]
        place = (generator.random((devices, size)) * held).astype(int)
        flat = place * devices + np.arange(devices)[:, None]
        chosen, reward, following = map(
            torch.from_numpy, unpack(self._rows.reshape(-1, length).take(flat, axis=0))
        )
        return Batch(chosen, reward, following, torch.tensor(held[:, 0] > 0))

    def get_state(self) -> dict[str, FloatArray | IntArray]:
        return {"rows": self._rows[: self.written.max()].copy(), "written": self.written.copy()}

    def set_state(self, state: dict[str, FloatArray | IntArray]) -> None:
        self._rows[: len(state["rows"])] = state["rows"]
        self.written = state["written"].astype(np.int64)
