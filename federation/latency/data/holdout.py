"""Which rows train, which validate and which test, so that reported errors do not flatter.

Equal rows stay in one part. So do rows that are close in time, which are often near copies.
"""

import zlib

import numpy as np
import pandas as pd

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.tasks import Division, secret_of

TRAINING, VALIDATION, TEST = PARTS = range(3)
VALIDATION_SHARE, TEST_SHARE = 0.1, 0.2
RANDOM_ROWS, STRETCHES, LATEST_ROWS = "random rows", "stretches of time", "the latest rows"

_STRETCHES = 10


def assign_parts(
    rows: Rows, times: FloatArray | None, held_out: str, division: Division, name: str
) -> IntArray:
    """Return each row's part."""
    by_rank = _parts_by_rank(len(rows))
    if division.method == "row-by-row":
        shares = hashes(rows, division.seed) / 2.0**64
        return np.digitize(shares, [1 - TEST_SHARE - VALIDATION_SHARE, 1 - TEST_SHARE])
    if division.method == "public":
        public = np.random.default_rng([division.seed, zlib.crc32(name.encode())])
        order = public.permutation(len(rows)) if times is None else times.argsort(kind="stable")
        return by_rank[order.argsort()]

    secret = np.random.default_rng(secret_of(rows, f"parts {division.seed}"))
    if times is None:
        parts = by_rank[_first_ranks(hashes(rows, int(secret.integers(2**63))))]
    elif held_out == LATEST_ROWS:
        parts = by_rank[_first_ranks(times)]
    else:
        stretches = _first_ranks(times) * _STRETCHES // len(rows)
        parts = secret.permutation(_parts_by_rank(_STRETCHES))[stretches]
    if set(np.unique(parts)) != set(np.unique(by_rank)):  # too few distinct rows to keep together
        return secret.permutation(by_rank)
    return parts


def _parts_by_rank(rows: int) -> IntArray:
    validation, test = round(VALIDATION_SHARE * rows), round(TEST_SHARE * rows)
    return np.repeat(PARTS, [rows - validation - test, validation, test])


def _first_ranks(keys: FloatArray | IntArray) -> IntArray:
    """Return each key's rank. Equal keys all take the lowest of theirs."""
    _, positions, counts = np.unique(keys, return_inverse=True, return_counts=True)
    return np.asarray((np.cumsum(counts) - counts)[positions])


def hashes(rows: Rows, key: int) -> IntArray:
    """Return a number for each row that depends on that row and the key alone."""
    frame = pd.DataFrame(rows.features).assign(target=rows.target, key=key)
    return pd.util.hash_pandas_object(frame, index=False).to_numpy()
