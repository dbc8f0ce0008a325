"""Summing up and drawing a scenario's coverage."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fedslice.common.arguments import AnyPath, as_path, as_seed
from fedslice.common.arrays import FloatArray
from fedslice.common.display import Displayable
from fedslice.common.errors import UserError
from fedslice.common.storage import atomic_path, refuse_overwrite
from fedslice.envs.coverage import reception_of_devices, reception_over_ground
from fedslice.envs.loading import ScenarioSource
from fedslice.envs.sites.layout import lay_out
from fedslice.scripts.workflows.access.scenarios import Overrides, chosen_scenario

PERCENTILES = (1, *range(5, 100, 5), 99)

_SHOWN = ["5", "25", "50", "75", "95"]
_PICTURE_SUFFIXES = (".png", ".svg", ".pdf")


@dataclass(frozen=True, repr=False)
class Coverage(Displayable):
    """What devices get from their strongest station, while all stations transmit.

    Attributes
    ----------
    coupling_loss_db, sinr_db
        The value at each percentile: "1", "5", "10" and so on to "95", and "99". Coupling loss
        is all that lies between transmitter and receiver, antennas and buildings included.
    sites, stations
        How many the scenario has.
    samples
        How many devices were drawn.
    """

    coupling_loss_db: dict[str, float]
    sinr_db: dict[str, float]
    sites: int
    stations: int
    samples: int

    def _display(self) -> tuple[str, pd.DataFrame]:
        rows = {"coupling loss (dB)": self.coupling_loss_db, "SINR (dB)": self.sinr_db}
        return (
            f"{self.samples:,} devices, each on the strongest of {self.stations:,} stations at "
            f"{self.sites:,} sites",
            pd.DataFrame(rows).T[_SHOWN].add_suffix("%").round(1),
        )


def access_coverage(
    scenario: ScenarioSource = "paper",
    *,
    out: AnyPath | None = None,
    seed: int = 0,
    force: bool = False,
    overrides: Overrides = None,
    **keys: Any,
) -> Coverage:
    """Sum up how well a scenario's stations reach its devices, and optionally draw it.

    Parameters
    ----------
    scenario, overrides, **keys
        The scenario and changes to it, as for `access_scenario`.
    out
        A .png, .svg or .pdf file for maps of the strongest station and its SINR, and both curves.
    seed
        Chooses the devices that are drawn. The place is chosen by the scenario's `sites.seed`.
    force
        Replace `out` if it exists.

    Returns
    -------
    Coverage
        Percentiles of coupling loss and SINR.

    Raises
    ------
    UserError
        If the scenario is invalid, or `out` is taken or cannot be written.

    Examples
    --------
    >>> fedslice.access_coverage("3gpp-uma").stations
    57
    """
    seed, picture = as_seed(seed), None if out is None else as_path("out", out)
    if picture:
        if picture.suffix.lower() not in _PICTURE_SUFFIXES:
            raise UserError(f"`out` must end in {' or '.join(_PICTURE_SUFFIXES)}; got {picture}")
        refuse_overwrite(picture, force=force)
    chosen = chosen_scenario(scenario, overrides, keys)
    layout = lay_out(chosen)
    devices = reception_of_devices(chosen, layout, seed)
    if picture:
        import matplotlib  # which is slow

        from fedslice.explain.access.coverage_figure import coverage_figure

        figure = coverage_figure(layout, reception_over_ground(chosen, layout, seed), devices)
        with (
            atomic_path(picture) as draft,
            matplotlib.rc_context({"pdf.fonttype": 42}),
        ):  # no Type 3
            figure.savefig(draft, dpi=130)
    return Coverage(
        coupling_loss_db=_by_percentile(devices.coupling_loss_db),
        sinr_db=_by_percentile(devices.sinr_db),
        sites=len(layout.sites_m),
        stations=len(layout.stations_m),
        samples=len(devices.station),
    )


def _by_percentile(values: FloatArray) -> dict[str, float]:
    return dict(
        zip(map(str, PERCENTILES), np.percentile(values, PERCENTILES).tolist(), strict=True)
    )
