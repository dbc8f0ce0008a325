"""Noisy sums: the only way in which anything leaves a slice under differential privacy."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.federation.latency.model.rows import Rows
from fedslice.federation.latency.privacy.ledger import Charge, Part, PrivacyLedger
from fedslice.federation.latency.runtime.federation import Federation
from fedslice.federation.latency.stages.checkpoint import Checkpoint
from fedslice.federation.latency.tasks import Reply, SliceData, Task

#: A sum over rows. Adding a row moves it by no more than its sensitivity, in Euclidean length.
Statistic = Callable[[Rows], FloatArray | IntArray]

_SUM_LIMIT = 1e12


@dataclass(frozen=True)
class Noisy:
    values: FloatArray
    deviation: float  # of the noise in each


@dataclass(frozen=True)
class Releases:
    """Every attempt is charged, and the ledger saved, before the slices are asked."""

    federation: Federation
    checkpoint: Checkpoint
    ledger: PrivacyLedger

    @property
    def noise_shares(self) -> int:
        """How many slices' noise makes up the whole: a quorum, less one that knows its own."""
        return max(self.federation.quorum - 1, 1)

    def total(
        self,
        part: Part,
        statistic_for: Callable[[str], Statistic],
        sensitivity: float,
        share: float,
    ) -> Noisy:
        """Return a statistic summed over the slices, for this share of what the part has left."""
        while True:
            deviation = sensitivity * self._charge(part, share)
            if noisy := self.attempt(part, statistic_for, deviation):
                return noisy

    def total_once(
        self, name: str, statistic: Statistic, sensitivity: float, share: float
    ) -> Noisy:
        """Return the same of the training rows. A resumed run does not pay for it again."""
        kept = self.checkpoint.state.releases
        if name not in kept:
            noisy = self.total("training", lambda _: statistic, sensitivity, share)
            kept[name], kept[f"{name} noise"] = noisy.values, np.array([noisy.deviation])
        return Noisy(kept[name], float(kept[f"{name} noise"][0]))

    def of_each_slice(self, part: Part, statistic: Statistic, share: float) -> dict[str, Noisy]:
        """Return each slice's own statistic of sensitivity 1, to which it adds all the noise."""
        while True:
            deviation = self._charge(part, share)
            tasks = dict.fromkeys(
                self.federation.names, partial(_in_the_open, part, statistic, deviation)
            )
            if result := self.federation.attempt(tasks.__getitem__, _SUM_LIMIT):
                return {name: Noisy(own, deviation) for name, own in result.open.items()}

    def attempt(
        self, part: Part, statistic_for: Callable[[str], Statistic], deviation: float
    ) -> Noisy | None:
        """Return a sum that has been paid for, or None if a slice was lost meanwhile."""
        each = deviation / math.sqrt(self.noise_shares)

        def task_for(name: str) -> Task[None]:
            return partial(_into_the_sum, part, statistic_for(name), each)

        result = self.federation.attempt(task_for, _SUM_LIMIT)
        if result is None:
            return None
        return Noisy(result.totals["sum"], each * math.sqrt(len(result.open)))

    def _charge(self, part: Part, share: float) -> float:
        noise = self.ledger.least_noise(part) / math.sqrt(share)
        self.ledger.charges.append(Charge(part, noise))
        self.checkpoint.save()
        return noise


def _noisy(part: Part, statistic: Statistic, deviation: float, data: SliceData) -> FloatArray:
    values = statistic(getattr(data, part))
    # Seeded by the operating system: noise that followed from the rows would depend on each.
    return values + np.random.default_rng().normal(0, deviation, values.shape)


def _into_the_sum(
    part: Part, statistic: Statistic, deviation: float, data: SliceData
) -> Reply[None]:
    return Reply({"sum": _noisy(part, statistic, deviation, data).clip(-_SUM_LIMIT, _SUM_LIMIT)})


def _in_the_open(
    part: Part, statistic: Statistic, deviation: float, data: SliceData
) -> Reply[FloatArray]:
    return Reply(open=_noisy(part, statistic, deviation, data))
