"""Choosing a policy's settings on validation episodes."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.policies.baselines.rule import Rule
from fedslice.policies.evaluation import play
from fedslice.policies.policy import Policy

# Summed over the validation episodes. Measurement errors make close settings harder to tell apart.
_TUNING_DEVICES, _MEASURED_TUNING_DEVICES = 400, 1200

Settings = dict[str, float]


def best_settings(kind: type[Policy], simulator: Simulator) -> Settings:
    """Return the constructor's arguments that earn most on validation episodes."""
    scenario = simulator.scenario
    devices = _MEASURED_TUNING_DEVICES if scenario.is_measured else _TUNING_DEVICES
    episodes = episodes_for(Purpose.VALIDATION, min(max(devices // scenario.devices, 1), 16))

    def reward(settings: Mapping[str, float]) -> float:
        steps = play(kind(**settings), simulator, episodes)
        return sum(float(step.outcome.reward.sum()) for step in steps)

    # A subclass with a grid of its own may not take the settings that its parent searches.
    if scenario.is_measured and issubclass(kind, Rule) and vars(kind).get("measured_grid"):
        return climb(reward, kind.measured_grid, kind.starting_points)
    grid = [
        dict(zip(kind.grid, point, strict=True)) for point in itertools.product(*kind.grid.values())
    ]
    return max(grid, key=reward) if len(grid) > 1 else grid[0]


def climb(
    reward: Callable[[Settings], float],
    grid: Mapping[str, Sequence[float]],
    starts: Sequence[Mapping[str, float]],
) -> Settings:
    """Return a point that no step or two along any one setting improves."""
    remembered = cache(lambda *items: reward(dict(items)))

    def score(point: Mapping[str, float]) -> float:
        return remembered(*point.items())

    best, before = dict(max(starts, key=score)), None
    while best != before:
        before = best
        for name, values in grid.items():
            lower = [value for value in values if value < best[name]][-2:]
            higher = [value for value in values if value > best[name]][:2]
            best = max([best, *(best | {name: value} for value in lower + higher)], key=score)
    return best
