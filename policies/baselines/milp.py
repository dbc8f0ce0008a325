"""The exact optimum of each slot alone."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from scipy import optimize, sparse

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.errors import UserError
from fedslice.envs.candidates import UNSERVED
from fedslice.envs.simulator import Observation
from fedslice.federation.access.vertical import PAIR_BYTES
from fedslice.policies.policy import Policy

_SOLVER_TOLERANCE = 1e-6  # HiGHS may overstep a capacity by this much, and admission may not


class SlotOptimum(Policy):
    """Maximises the slot's gain less handoff costs under (3.1) to (3.7), blind to later slots."""

    protocol = "joint"

    def __init__(self, gap: float = 0.002, max_seconds: float = 120) -> None:
        self._gap, self._max_seconds = gap, max_seconds

    def act(self, observation: Observation) -> IntArray:
        values = observation.candidates.immediate_value()
        pairs = observation.candidates.allowed.sum(axis=-1).mean() - 1
        self.bytes_per_slot = PAIR_BYTES * pairs + 1
        with _solver_silenced():
            return np.stack([self._solve(observation, w, values[w]) for w in range(len(values))])

    def _solve(self, observation: Observation, world: int, values: FloatArray) -> IntArray:
        network, options = observation.network, observation.candidates
        actions = np.full(len(values), UNSERVED)
        device, candidate = np.nonzero(options.allowed[world] & (values > 0))
        if not len(device):
            return actions
        offered = (world, device, candidate)
        slice_ = options.slice[offered].astype(int)
        pool = slice_ * network.bandwidth_mhz.shape[1] + options.station[offered]

        def at_most(limits: FloatArray, row: IntArray, use: FloatArray) -> object:
            shape = (len(limits), len(row))
            matrix = sparse.csr_array((use, (row, np.arange(len(row)))), shape=shape)
            return optimize.LinearConstraint(matrix, ub=limits)

        pools_mhz = np.maximum(network.bandwidth_mhz.ravel() - _SOLVER_TOLERANCE, 0)
        solution = optimize.milp(
            -values[device, candidate],
            constraints=[
                at_most(network.core_mbps - _SOLVER_TOLERANCE, slice_, options.need_mbps[offered]),
                at_most(pools_mhz, pool, options.need_mhz[offered]),
                at_most(np.ones(len(values)), device, np.ones(len(device))),
            ],
            integrality=np.ones(len(device)),
            bounds=optimize.Bounds(0, 1),
            options={"mip_rel_gap": self._gap, "time_limit": self._max_seconds},
        )
        if not solution.success:
            raise UserError(
                f"milp did not solve a slot of {len(values):,} devices in {self._max_seconds:g} s; "
                "at this size, compare with greedy and the bound"
            )
        taken = solution.x > 0.5
        actions[device[taken]] = candidate[taken]
        return actions


@contextmanager
def _solver_silenced() -> Iterator[None]:
    """HiGHS prints debugging lines from C, which would land in the middle of `--json` output."""
    standard_output, nowhere = os.dup(1), os.open(os.devnull, os.O_WRONLY)
    os.dup2(nowhere, 1)
    try:
        yield
    finally:
        ctypes.CDLL(None).fflush(None)
        os.dup2(standard_output, 1)
        os.close(standard_output)
        os.close(nowhere)
