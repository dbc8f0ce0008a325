"""Reading a scenario from a preset, a YAML file or a mapping, with dotted overrides."""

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


def load_scenario(source: ScenarioSource, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """The scenario that `source` names or spells out, changed by overrides such as
    `{"devices": 100, "radio.model": "umi"}`. A file or mapping may start from a `preset`.
    """
    label = source if isinstance(source, str | Path) else "scenario"
    try:
        scenario = Scenario.model_validate(_settings(source))
        if overrides:
            scenario = Scenario.model_validate(merged(scenario.model_dump(mode="json"), overrides))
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
        settings = _beside(Path(source).parent, merged({}, read_yaml(Path(source))))
    else:
        raise UserError(f"{source} is neither a file nor a preset ({', '.join(PRESETS)})")
    preset = settings.pop("preset", None)
    if preset is not None and preset not in PRESETS:
        raise UserError(f"preset: '{preset}' is not one of {', '.join(PRESETS)}")
    return merged(_settings(preset) if preset else {}, settings)


def _beside(folder: Path, settings: dict[str, Any]) -> dict[str, Any]:
    """A path in a scenario file starts from that file's folder."""
    for section, key in (("sites", "file"), ("mobility", "file"), ("registration", "model")):
        values = settings.get(section)
        if isinstance(values, dict) and isinstance(values.get(key), str):
            values[key] = folder / Path(values[key]).expanduser()
    return settings


def scenario_yaml(scenario: Scenario) -> str:
    """Every setting, ready to edit and load again."""
    settings = scenario.model_dump(mode="json")
    return yaml.safe_dump(settings, sort_keys=False, default_flow_style=None, allow_unicode=True)
