"""The devices' double DQNs as an RLlib algorithm. Checkpoints name its modules by path."""

from fedslice.policies.rllib.algorithm import FDRL
from fedslice.policies.rllib.config import FDRLConfig

__all__ = ["FDRL", "FDRLConfig"]
