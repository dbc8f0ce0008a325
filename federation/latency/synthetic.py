"""AMF-like measurements from a queueing model, for demonstrations and for tests with known truth.

A burst of attach requests shares the AMF's processors. Its mean registration time grows with the
burst, faster once the backlog sets off retransmissions, and jumps when the burst no longer fits
in memory. Used CPU and RAM are noisy effects of the limits and the load, and cause nothing.
"""

import numpy as np
import pandas as pd

from fedslice.common.arguments import AnyPath, as_path, as_seed, as_whole_number
from fedslice.common.arrays import FloatArray
from fedslice.common.table_limits import MAX_ROWS
from fedslice.common.tables import write_table

SOURCE_COLUMN, SOURCE_LABEL = "source", "synthetic"

_USABLE_CPUS = 2.0
_SERVICE_CPU_S = 0.03
_RETRANSMISSION_S = 5.0
_TIMEOUT_S = 100.0
_SWAP_SLOWDOWN = 3.0


def ram_needed_mib(requests: FloatArray) -> FloatArray:
    return 160 + 0.5 * requests


def true_latency_s(
    cpu_limit: FloatArray, ram_limit_mib: FloatArray, requests: FloatArray
) -> FloatArray:
    """Return the registration time that the generator's noise scatters around, as its median."""
    # Part of a registration is serial, so speed grows with the root of the CPUs.
    speed = _USABLE_CPUS * np.sqrt(np.minimum(cpu_limit / _USABLE_CPUS, 1))
    backlog_s = requests * _SERVICE_CPU_S / speed
    queueing_s = 0.15 + backlog_s + 2.5 * np.maximum(backlog_s - _RETRANSMISSION_S / 2, 0)
    shortage = np.clip((ram_needed_mib(requests) / ram_limit_mib - 1) / 0.2, 0, 1)
    latency_s: FloatArray = queueing_s * (1 + (_SWAP_SLOWDOWN - 1) * shortage)
    return latency_s


def synthetic_amf(rows: int = 6000, seed: int = 0) -> pd.DataFrame:
    """Make up measurements in the columns and units of the real AMF file, for `preset="amf"`.

    Parameters
    ----------
    rows
        How many.
    seed
        Makes them repeatable.

    Returns
    -------
    DataFrame
        With a column that marks the rows as synthetic, which a model trained on them remembers.

    Raises
    ------
    UserError
        If `rows` or `seed` is not a whole number within its limits.
    """
    rows = as_whole_number("rows", rows, 1, MAX_ROWS)
    rng = np.random.default_rng(as_seed(seed))
    drawn = 2 * rows + 100
    cpu_limit = 0.5 * rng.integers(1, 9, drawn)
    ram_limit = 256.0 * rng.integers(1, 17, drawn)
    requests = 10.0 * rng.integers(1, 51, drawn)
    median_s = true_latency_s(cpu_limit, ram_limit, requests)
    noise = 0.04 + 0.06 * requests / 500
    busy = np.minimum(cpu_limit, _USABLE_CPUS) * requests / (requests + 100)
    cached_mib = rng.uniform(0, 600, drawn)
    frame = pd.DataFrame(
        {
            "ram_limit": [f"{limit:.0f}M" for limit in ram_limit],
            "cpu_limit": cpu_limit,
            "ram_usage": (ram_needed_mib(requests) + cached_mib) * 2**20 // 1,
            "cpu_usage": (busy * rng.uniform(0.2, 1, drawn)).round(4),
            "n": requests.astype(int),
            "mean": (1e6 * median_s * rng.lognormal(0, noise)).astype(int),
            SOURCE_COLUMN: SOURCE_LABEL,
        }
    )
    return frame[median_s < _TIMEOUT_S].head(rows).reset_index(drop=True)


def write_synthetic_amf(path: AnyPath, rows: int = 6000, seed: int = 0) -> None:
    """Write the table of `synthetic_amf` as CSV or Parquet, replacing any file at `path`."""
    write_table(synthetic_amf(rows, seed), as_path("path", path))
