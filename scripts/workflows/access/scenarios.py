"""Choosing a scenario, and opening it as an environment."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fedslice.common.arguments import as_path
from fedslice.common.errors import UserError
from fedslice.envs.loading import PRESETS, ScenarioSource, load_scenario
from fedslice.envs.scenario import Scenario
from fedslice.envs.simulator import Simulator
from fedslice.policies.assessment import prepare_scenario

if TYPE_CHECKING:
    from fedslice.envs.aec_env import TurnBasedAccessEnv
    from fedslice.envs.parallel_env import AccessEnv

#: Changes to settings, by plain or dotted key, as in `{"devices": 100, "radio.model": "umi"}`.
Overrides = Mapping[str, Any] | None


def access_scenario(
    scenario: ScenarioSource = "paper", *, overrides: Overrides = None, **keys: Any
) -> Scenario:
    """Load a scenario, change it, and check that it can be simulated.

    Parameters
    ----------
    scenario
        A preset's name, a YAML file, a mapping of settings or a `Scenario`.
    overrides
        Changes to the scenario by dotted key, as in ``{"radio.model": "umi"}``.
    **keys
        More changes, as in ``devices=100``.

    Returns
    -------
    Scenario
        Every setting. Each access function takes it as its `scenario`.

    Raises
    ------
    UserError
        If a key is unknown, a value is out of range, or a file cannot be read.

    Examples
    --------
    >>> fedslice.access_scenario("paper", devices=100).devices
    100
    """
    as_written = load_scenario(_source(scenario), all_changes(overrides, keys))
    Simulator(prepare_scenario(as_written))
    return as_written


def parallel_env(
    scenario: ScenarioSource = "paper",
    *,
    flat: bool = False,
    render_mode: str | None = None,
    overrides: Overrides = None,
    **keys: Any,
) -> "AccessEnv":
    """Open a scenario as a PettingZoo parallel environment in which each device is an agent.

    Parameters
    ----------
    scenario, overrides, **keys
        The scenario and changes to it, as for `access_scenario`.
    flat
        Give each observation as one vector, with the action mask in `info`, as SuperSuit needs.
    render_mode
        "rgb_array", for wrappers that ask. `render()` gives an image in any case.

    Returns
    -------
    AccessEnv
        An agent observes its candidate pairs of slice and station, and picks one by its index.

    Raises
    ------
    UserError
        If the scenario is invalid.

    Examples
    --------
    >>> observations, infos = fedslice.parallel_env("paper", devices=10).reset(seed=0)
    >>> len(observations)
    10
    """
    from fedslice.envs.parallel_env import AccessEnv  # no command needs PettingZoo

    return AccessEnv(chosen_scenario(scenario, overrides, keys), flat=flat, render_mode=render_mode)


def aec_env(
    scenario: ScenarioSource = "paper",
    *,
    flat: bool = False,
    render_mode: str | None = None,
    overrides: Overrides = None,
    **keys: Any,
) -> "TurnBasedAccessEnv":
    """Open a scenario as a PettingZoo environment in which devices choose in turn.

    Parameters
    ----------
    scenario, flat, render_mode, overrides, **keys
        As for `parallel_env`.

    Returns
    -------
    TurnBasedAccessEnv
        Devices that hold a pair first say whether they stay. The others then choose among the
        pairs that still have room, as the built-in learners do.

    Raises
    ------
    UserError
        If the scenario is invalid.
    """
    from fedslice.envs.aec_env import TurnBasedAccessEnv

    chosen = chosen_scenario(scenario, overrides, keys)
    return TurnBasedAccessEnv(chosen, flat=flat, render_mode=render_mode)


def chosen_scenario(
    scenario: ScenarioSource, overrides: Overrides, keys: Mapping[str, Any]
) -> Scenario:
    """Turn a public function's three scenario arguments into a scenario ready to simulate."""
    return prepare_scenario(_source(scenario), all_changes(overrides, keys))


def all_changes(overrides: Overrides, keys: Mapping[str, Any]) -> dict[str, Any]:
    """Join the two ways to change a scenario. A keyword wins over the same key in `overrides`."""
    return as_settings("overrides", overrides) | dict(keys)


def as_settings(name: str, settings: Overrides) -> dict[str, Any]:
    """Return the argument `name` as a dict of settings."""
    if settings is not None and not isinstance(settings, Mapping):
        raise UserError(f"`{name}` must be a mapping of keys to values; got {settings!r:.80}")
    return dict(settings or {})


def _source(scenario: ScenarioSource) -> ScenarioSource:
    if not isinstance(scenario, Scenario | str | Path | Mapping):
        raise UserError(
            "`scenario` must be a preset's name, a YAML file, a mapping or a Scenario; "
            f"got {type(scenario).__name__}"
        )
    if isinstance(scenario, str | Path) and scenario not in PRESETS:
        return as_path("scenario", scenario)
    return scenario
