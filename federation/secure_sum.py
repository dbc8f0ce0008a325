"""Sums of which the collector learns only the total (Bonawitz et al., CCS 2017, section 4.0.1).

Each pair of neighbouring parties agrees on a key by X25519 and expands it with AES-CTR into a
mask, which one adds and the other subtracts. Values travel in fixed point modulo 2^64, so the
masks cancel exactly. No mask is ever recovered: a sum that loses a party is run again.
"""

import functools
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, CipherContext, algorithms, modes
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from numpy.typing import NDArray

from fedslice.common.arrays import FloatArray

Words = NDArray[np.uint64]

NEIGHBOURS_EACH_WAY = 3


@dataclass(frozen=True)
class FixedPoint:
    """The finest encoding in which `parties` values of at most `limit` add up without overflow."""

    limit: float
    parties: int

    @property
    def scale(self) -> float:
        # A power of two, so that whole numbers such as counts stay exact.
        return float(2.0 ** np.floor(62 - np.log2(self.limit * self.parties)))

    def encode(self, values: FloatArray) -> Words:
        if not np.abs(values).max(initial=0) <= self.limit:  # also true of NaN
            raise OverflowError(f"a value to be summed is not within ±{self.limit:g}")
        words: Words = np.rint(values * self.scale).astype(np.int64).view(np.uint64)
        return words

    def decode(self, words: Words) -> FloatArray:
        return words.view(np.int64) / self.scale


def add_words(messages: Iterable[Words]) -> Words:
    """Return the sum modulo 2^64. The masks cancel once every party's message is in it."""
    total: Words = functools.reduce(np.add, messages)
    return total


def neighbours(name: str, parties: Sequence[str]) -> set[str]:
    """Return the nearest parties on a ring, so that one's work does not grow with their number.

    The ring stays connected until 2 * NEIGHBOURS_EACH_WAY parties are taken out of it.
    """
    position = parties.index(name)
    steps = range(-NEIGHBOURS_EACH_WAY, NEIGHBOURS_EACH_WAY + 1)
    return {parties[(position + step) % len(parties)] for step in steps} - {name}


def agreed_key(own: X25519PrivateKey, other: bytes, purpose: bytes) -> bytes:
    """Return the AES key that the holder of the public key `other` derives as well."""
    secret = own.exchange(X25519PublicKey.from_public_bytes(other))
    return HKDF(SHA256(), length=16, salt=None, info=purpose).derive(secret)


class Party:
    """One contributor's secrets. Keys come from the system's randomness, never from a seed."""

    def __init__(self, name: str) -> None:
        self.name = name
        self._private_key = X25519PrivateKey.generate()
        self._streams: dict[str, CipherContext] = {}
        self._last_sum = -1

    @property
    def public_key(self) -> bytes:
        return self._private_key.public_key().public_bytes_raw()

    def agree(self, public_keys: Mapping[str, bytes]) -> None:
        """Derive a key with each neighbour, given the public keys of all who take part."""
        self._streams = {}
        for other in neighbours(self.name, sorted(public_keys)):
            key = agreed_key(self._private_key, public_keys[other], b"fedslice secure sum")
            self._streams[other] = Cipher(algorithms.AES(key), modes.CTR(bytes(16))).encryptor()

    def mask(self, words: Words, sum_number: int) -> Words:
        """Hide a message. Numbers must rise, since one mask used twice reveals a difference."""
        if sum_number <= self._last_sum:
            raise ValueError(f"{self.name} has already masked sum {self._last_sum}")
        self._last_sum = sum_number
        masked, mask, zeros = words.copy(), np.empty_like(words, order="C"), bytes(words.nbytes)
        for other, stream in self._streams.items():
            stream.reset_nonce(sum_number.to_bytes(8) + bytes(8))
            stream.update_into(zeros, mask.reshape(-1).view(np.uint8).data)
            (np.add if self.name < other else np.subtract)(masked, mask, out=masked)
        return masked
