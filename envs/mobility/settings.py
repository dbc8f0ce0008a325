"""The `mobility` section of a scenario."""

from typing import Literal

from fedslice.envs.sections import File, Range, Section


class Mobility(Section):
    """How devices move. A `file` of tracks takes the place of the model."""

    model: Literal["straight", "waypoints"] = "straight"
    speed_mps: Range = (1, 20)
    file: File | None = None
