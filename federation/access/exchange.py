"""A federated round as it happens: who takes part, what arrives when, and what that costs."""

import copy
import math
from dataclasses import asdict, dataclass
from typing import Any, Protocol

import numpy as np

from fedslice.common.arrays import BoolArray, FloatArray, IntArray
from fedslice.envs.parts import build, checked
from fedslice.envs.randomness import Purpose
from fedslice.federation.access.aggregation import Aggregation, Updates
from fedslice.federation.access.horizontal import LARGEST_WEIGHT, MaskedSum, plain_sum

FULL_BITS = 32
_RANGE_BYTES = 8  # the lowest and the highest weight of a quantised message
_MASKED_WORD_BYTES = 8
_EXCHANGE_STREAM = len(Purpose) + 2  # apart from the episodes', the exploration's and the batches'
_NOTHING_DUE = -1


class ExchangeSettings(Protocol):
    @property
    def aggregation(self) -> str: ...
    @property
    def participation(self) -> float: ...
    @property
    def staleness(self) -> int: ...
    @property
    def weight_bits(self) -> int: ...
    @property
    def sealed(self) -> bool: ...


@dataclass
class Ledger:
    """What the exchange of weights has cost, summed over the devices."""

    device_slots: int = 0  # of training
    uploads: int = 0  # each is one device's part in one round
    bytes: int = 0  # both ways

    def charge(self, uploads: int, weights: int) -> None:
        """Add uploads of so many weights at full precision, and an answer to each."""
        self.uploads += uploads
        self.bytes += 2 * uploads * message_bytes(weights, FULL_BITS)


class WeightExchange:
    """Each round, a share of each type's devices send their weights, and go on training.

    An update arrives 0 to `staleness` rounds later. Its device then gets the rule's answer, and
    sends nothing in between. All chance follows from the seed and the round.
    """

    def __init__(
        self, settings: ExchangeSettings, services: IntArray, start: FloatArray, seed: int
    ) -> None:
        self._settings, self._seed = settings, seed
        self._groups = [np.flatnonzero(services == each) for each in np.unique(services)]
        self._add = MaskedSum() if settings.sealed else plain_sum
        self.ledger = Ledger()
        self._models = [start[members[0]].copy() for members in self._groups]
        self._memories: list[dict[str, FloatArray]] = [{} for _ in self._groups]
        self._in_flight = np.zeros_like(start)
        self._counts, self._sent_in = np.zeros((2, len(services)), dtype=int)
        self._due_in = np.full(len(services), _NOTHING_DUE)

    def run(
        self, round_number: int, weights: FloatArray, data_counts: IntArray
    ) -> tuple[FloatArray, BoolArray]:
        """Return every device's weights after this round, and which of them were answered."""
        draws = np.random.default_rng([_EXCHANGE_STREAM, self._seed, round_number])
        bits, size = self._settings.weight_bits, weights.shape[1]
        after, answered = weights.copy(), np.zeros(len(weights), dtype=bool)
        for group, members in enumerate(self._groups):
            self._send(self._drawn(members, draws), round_number, weights, data_counts, draws)
            due_in = self._due_in[members]
            arrived = members[(due_in != _NOTHING_DUE) & (due_in <= round_number)]
            self._due_in[arrived] = _NOTHING_DUE
            if (answers := self._combine(group, arrived, round_number)) is not None:
                after[arrived], answered[arrived] = quantised(answers, bits, draws), True
                self.ledger.bytes += len(arrived) * message_bytes(size, bits)
        return after, answered

    def _drawn(self, members: IntArray, draws: np.random.Generator) -> IntArray:
        """Return the share that takes part, at least one, of which the busy ones drop out."""
        count = max(round(self._settings.participation * len(members)), 1)
        drawn = np.sort(draws.permutation(members)[:count])
        idle: IntArray = drawn[self._due_in[drawn] == _NOTHING_DUE]
        return idle

    def _send(
        self,
        senders: IntArray,
        round_number: int,
        weights: FloatArray,
        data_counts: IntArray,
        draws: np.random.Generator,
    ) -> None:
        settings, size = self._settings, weights.shape[1]
        is_sound = np.all(np.abs(weights[senders]) < LARGEST_WEIGHT, axis=1)
        sent = np.where(is_sound[:, None], weights[senders], 0)
        self._in_flight[senders] = quantised(sent, settings.weight_bits, draws)
        self._counts[senders] = data_counts[senders] * is_sound
        self._sent_in[senders] = round_number
        delays = draws.integers(settings.staleness + 1, size=len(senders))
        self._due_in[senders] = round_number + delays
        each = message_bytes(size, settings.weight_bits)
        self.ledger.uploads += len(senders)
        self.ledger.bytes += len(senders) * (
            _MASKED_WORD_BYTES * (size + 1) if settings.sealed else each
        )

    def _combine(self, group: int, arrived: IntArray, round_number: int) -> FloatArray | None:
        """Return a model for each arrival. One that did not count is mended by the others."""
        counts = self._counts[arrived] > 0
        if not counts.any():
            return None
        senders, rule = arrived[counts], build(self._settings.aggregation, Aggregation)
        updates = Updates(
            weights=self._in_flight[senders].astype(float),
            devices=senders,
            data_counts=self._counts[senders],
            age=round_number - self._sent_in[senders],
            previous=self._models[group].astype(float),
            memory=self._memories[group],
            add=self._add,
        )
        combined = rule.combine(updates)
        is_personal = np.ndim(combined) == 2
        shape = updates.weights.shape if is_personal else updates.previous.shape
        combined = checked(rule, "weights", combined, shape)
        self._models[group] = combined.mean(axis=0) if is_personal else combined
        answers = np.tile(self._models[group], (len(arrived), 1))
        answers[counts] = combined
        return answers

    def get_state(self) -> dict[str, Any]:
        travelling = self._due_in != _NOTHING_DUE
        state = {name: getattr(self, f"_{name}") for name in _KEPT}
        more = {"in_flight": self._in_flight[travelling], "ledger": asdict(self.ledger)}
        return copy.deepcopy(state | more)

    def set_state(self, state: dict[str, Any]) -> None:
        for name in _KEPT:
            setattr(self, f"_{name}", copy.deepcopy(state[name]))
        self._in_flight[self._due_in != _NOTHING_DUE] = state["in_flight"]
        self.ledger = Ledger(**state["ledger"])


_KEPT = ("models", "memories", "counts", "sent_in", "due_in")


def quantised(rows: FloatArray, bits: int, draws: np.random.Generator) -> FloatArray:
    """Round each row at random, and without bias, to 2^bits even levels over its own range."""
    if bits == FULL_BITS:
        return rows
    low, high = rows.min(axis=1, keepdims=True), rows.max(axis=1, keepdims=True)
    step = np.where(high > low, high - low, 1) / (2**bits - 1)
    levels = np.floor((rows - low) / step + draws.random(rows.shape))
    rounded: FloatArray = low + step * levels.clip(0, 2**bits - 1)
    return rounded


def message_bytes(weights: int, bits: int) -> int:
    """Return the size of one model on the air, without any protocol's headers."""
    return math.ceil(weights * bits / 8) + (_RANGE_BYTES if bits < FULL_BITS else 0)
