"""Choosing a policy's settings on validation episodes."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache

from fedslice.common.progress import Progress
from fedslice.envs.randomness import Purpose, episodes_for
from fedslice.envs.simulator import Simulator
from fedslice.policies.baselines.rule import Rule
from fedslice.policies.evaluation import play
from fedslice.policies.policy import Policy

# Summed over the validation episodes. Measurement errors make close settings harder to tell apart.
_TUNING_DEVICES, _MEASURED_TUNING_DEVICES = 400, 1200
_MAX_DEVICES_IN_FULL = 20_000  # with more, episodes are cut short in proportion

Settings = dict[str, float]


def best_settings(
    kind: type[Policy], simulator: Simulator, progress: Progress | None = None
) -> Settings:
    """Return the constructor's arguments that earn most on validation episodes."""
    scenario, progress = simulator.scenario, progress or (lambda done, total: None)
    devices = _MEASURED_TUNING_DEVICES if scenario.is_measured else _TUNING_DEVICES
    episodes = episodes_for(Purpose.VALIDATION, min(max(devices // scenario.devices, 1), 16))
    slots = math.ceil(scenario.slots * min(_MAX_DEVICES_IN_FULL / scenario.devices, 1))

    def reward(settings: Mapping[str, float]) -> float:
        steps = itertools.islice(play(kind(**settings), simulator, episodes), slots)
        return sum(float(step.outcome.reward.sum()) for step in steps)

    # A subclass with a grid of its own may not take the settings that its parent searches.
    if scenario.is_measured and issubclass(kind, Rule) and vars(kind).get("measured_grid"):
        return climb(reward, kind.measured_grid, kind.starting_points, progress)
    grid = [
        dict(zip(kind.grid, point, strict=True)) for point in itertools.product(*kind.grid.values())
    ]
    if len(grid) == 1:
        return grid[0]
    rewards = []
    for point in grid:
        rewards.append(reward(point))
        progress(len(rewards), len(grid))
    return grid[rewards.index(max(rewards))]


def climb(
    reward: Callable[[Settings], float],
    grid: Mapping[str, Sequence[float]],
    starts: Sequence[Mapping[str, float]],
    progress: Progress = lambda done, total: None,
) -> Settings:
    """Return a point that no step or two along any one setting improves.

    `progress` counts the settings searched, and starts again with each pass over them.
    """
    remembered = cache(lambda *items: reward(dict(items)))

    def score(point: Mapping[str, float]) -> float:
        return remembered(*point.items())

    best, before = dict(max(starts, key=score)), None
    while best != before:
        before = best
        for searched, (name, values) in enumerate(grid.items()):
            progress(searched, len(grid))
            lower = [value for value in values if value < best[name]][-2:]
            higher = [value for value in values if value > best[name]][:2]
            best = max([best, *(best | {name: value} for value in lower + higher)], key=score)
    return best
