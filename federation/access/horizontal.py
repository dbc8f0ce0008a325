"""The sums of the horizontal aggregation, in the clear or masked."""

from collections.abc import Callable, Iterable

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.federation.secure_sum import FixedPoint, Party, Words, add_words

#: Adds up one row from each of these devices.
Adder = Callable[[IntArray, FloatArray], FloatArray]

LARGEST_WEIGHT = 1e4  # a network past this has diverged


def plain_sum(devices: IntArray, rows: FloatArray) -> FloatArray:
    total: FloatArray = rows.sum(axis=0)
    return total


class MaskedSum:
    """An `Adder` for which each device masks its row, so that the stations learn only the total."""

    def __init__(self) -> None:
        self._groups: dict[bytes, list[Party]] = {}
        self._sums = 0

    def __call__(self, devices: IntArray, rows: FloatArray) -> FloatArray:
        code = FixedPoint(LARGEST_WEIGHT, len(devices))
        return code.decode(self.of_words(devices, map(code.encode, rows)))

    def of_words(self, devices: IntArray, messages: Iterable[Words]) -> Words:
        """Add up one message from each of these devices, modulo 2^64."""
        if devices.tobytes() not in self._groups:
            parties = self._groups[devices.tobytes()] = [Party(str(device)) for device in devices]
            public_keys = {party.name: party.public_key for party in parties}
            for party in parties:
                party.agree(public_keys)
        self._sums += 1
        pairs = zip(self._groups[devices.tobytes()], messages, strict=True)
        return add_words(own.mask(words, self._sums) for own, words in pairs)
