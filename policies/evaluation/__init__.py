"""Playing a policy on episodes, measuring and recording what happens, and the bound."""

from fedslice.policies.evaluation.episodes import Evaluation, Step, evaluate, play

__all__ = ["Evaluation", "Step", "evaluate", "play"]
