"""What the map can show under the devices: the true coverage, and the map that devices learnt."""

import base64
import io
from dataclasses import dataclass

import numpy as np
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.image import imsave

from fedslice.common.arrays import FloatArray
from fedslice.envs.coverage import Reception
from fedslice.envs.sites.layout import Layout
from fedslice.federation.access.outlook import MapReader
from fedslice.federation.access.radio_map import STEP_DB

# Pale, so that the devices' marks stand out on it.
_SHADES = LinearSegmentedColormap.from_list("signal", ["#7d8bb0", "#b7d3dc", "#fffbd9"])
_SINR_RANGE_DB = (-5, 25)


@dataclass(frozen=True)
class Background:
    image: str  # a data address
    extent_m: FloatArray
    caption: str
    ends: tuple[str, str]  # of the scale, from bad to good
    shades = tuple(to_hex(_SHADES(share)) for share in (0.0, 0.5, 1.0))


def true_sinr(layout: Layout, ground: Reception) -> Background:
    caption = "SINR of the strongest station outdoors, with every station up"
    return _shaded(ground.sinr_db, _SINR_RANGE_DB, layout.area_m, caption)


def true_loss(layout: Layout, ground: Reception) -> Background:
    caption = "True loss to the strongest station outdoors, without each device's own shadowing"
    return _shaded(ground.coupling_loss_db, _loss_range_db(ground), layout.area_m, caption)


def learnt_loss(reader: MapReader, ground: Reception, device: int) -> Background:
    """Shade each visited tile on the scale of `true_loss`, so that the two can be compared."""
    grid, known = reader.grid, reader.known.of_owner(int(reader.owners[device]))
    means_db = np.where(known.counts > 0, STEP_DB * known.sums / known.counts.clip(1), np.inf)
    tiles_db = np.full(grid.tiles, np.inf)
    tiles_db[known.keys] = means_db.min(axis=1)
    visited = np.isfinite(tiles_db)
    whose = "the devices' shared map" if known.shared else f"device {device}'s own map"
    caption = (
        f"Loss to the strongest station in {whose}, which knows {visited.mean():.0%} of the area"
    )
    picture_db = np.where(visited, tiles_db, np.nan).reshape(grid.rows, grid.columns)
    extent_m = grid.tile_m * np.array([grid.columns, grid.rows], float)
    return _shaded(picture_db, _loss_range_db(ground), extent_m, caption)


def _loss_range_db(ground: Reception) -> tuple[float, float]:
    worst, best = 5 * np.round(np.percentile(ground.coupling_loss_db, [98, 2]) / 5)
    return max(worst, best + 5), best


def _shaded(
    values_db: FloatArray, ends_db: tuple[float, float], extent_m: FloatArray, caption: str
) -> Background:
    (bad, good), png = ends_db, io.BytesIO()
    imsave(png, (values_db - bad) / (good - bad), 0, 1, _SHADES, "png", "lower")
    image = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
    return Background(image, extent_m, caption, (f"{bad:g} dB", f"{good:g} dB"))
