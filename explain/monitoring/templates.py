"""The files that ship for users to copy."""

from importlib.resources import files
from typing import Literal, get_args

from fedslice.common.errors import UserError

TemplateName = Literal["kubernetes", "alerts"]


def monitoring_template(name: TemplateName) -> str:
    """Return the text of a YAML file to start from.

    Parameters
    ----------
    name
        `kubernetes`, a source for the usual container metrics; or `alerts`, Prometheus's rules
        for what `serve --watch` exposes.

    Returns
    -------
    str
        With comments that say what to change.

    Raises
    ------
    UserError
        If there is no such template.
    """
    if name not in get_args(TemplateName):
        raise UserError(f"`name` {name}: choose from {', '.join(get_args(TemplateName))}")
    return files("fedslice.explain.monitoring").joinpath(f"{name}.yaml").read_text("utf-8")
