"""Reading a scenario from a preset, a YAML file or a mapping, with dotted overrides."""

import copy
from collections.abc import Mapping
from importlib import resources
from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError

from fedslice.common.errors import UserError, describe_invalid
from fedslice.common.settings import merged, read_yaml
from fedslice.envs.scenario import Scenario

ScenarioSource = Scenario | str | Path | Mapping[str, Any]

_PRESET_FOLDER = Path(str(resources.files("fedslice.envs") / "presets"))
PRESETS = tuple(sorted(path.stem for path in _PRESET_FOLDER.glob("*.yaml")))

_FILE_KEYS = (("sites", "file"), ("radio", "file"), ("mobility", "file"), ("registration", "model"))


def load_scenario(source: ScenarioSource, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """The scenario that `source` names or spells out, changed by overrides such as
    `{"devices": 100, "radio.model": "umi"}`. A file or mapping may start from a `preset`.
    """
    label = source if isinstance(source, str | Path) else "scenario"
    try:
        scenario = Scenario.model_validate(_settings(source))
        if overrides:
            scenario = Scenario.model_validate(
                _changed(scenario.model_dump(mode="json"), overrides)
            )
    except ValidationError as error:
        raise UserError(f"{label}: {describe_invalid(error)}") from error
    return scenario


def _settings(source: ScenarioSource) -> dict[str, Any]:
    if isinstance(source, Scenario):
        return source.model_dump(mode="json")
    if isinstance(source, Mapping):
        settings = dict(source)
    elif source in PRESETS:
        settings = read_yaml(_PRESET_FOLDER / f"{source}.yaml")
    elif Path(source).is_file():
        settings = paths_from(Path(source).parent, read_yaml(Path(source)))
    else:
        raise UserError(f"{source} is neither a file nor a preset ({', '.join(PRESETS)})")
    preset = settings.pop("preset", None)
    if preset is not None and preset not in PRESETS:
        raise UserError(f"preset: '{preset}' is not one of {', '.join(PRESETS)}")
    return _changed(_settings(preset) if preset else {}, settings)


def _changed(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """A new layout of the sites drops what only the former layout used."""
    settings = merged(base, changes)
    old, new = base.get("sites"), settings.get("sites")
    if old and isinstance(new, dict) and new.get("layout") != old.get("layout"):
        if old.get("spacing_m") and new.get("spacing_m") == old["spacing_m"]:
            new["spacing_m"], new["wrap_around"] = None, False
        if new.get("layout") == "listed" and new.get("count") == old.get("count"):
            new["count"] = None
        elif new.get("positions_m") == old.get("positions_m"):
            new["count"], new["positions_m"] = new.get("count") or len(old["positions_m"]), []
    return settings


def paths_from(folder: Path, settings: Mapping[str, Any]) -> dict[str, Any]:
    """A path in a file of settings starts from that file's folder, under a dotted key or not."""
    settings = copy.deepcopy(dict(settings))
    for section, key in _FILE_KEYS:
        for values, name in ((settings.get(section), key), (settings, f"{section}.{key}")):
            if isinstance(values, dict) and isinstance(values.get(name), str):
                is_in_a_home = values[name].startswith("~")  # which the scenario then expands
                values[name] = values[name] if is_in_a_home else folder / values[name]
    return settings


def scenario_yaml(scenario: Scenario) -> str:
    """Return every setting as YAML, ready to edit and load again."""
    settings = scenario.model_dump(mode="json")
    return yaml.safe_dump(settings, sort_keys=False, default_flow_style=None, allow_unicode=True)
