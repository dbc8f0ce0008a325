"""The paper's encrypted third party: an actor that alone can open the devices' reports.

Each device agrees on a key with it by X25519, and seals every report with AES-GCM. The private key
never leaves the actor, so whatever carries the reports learns nothing from them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import ray
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from fedslice.common.arrays import FloatArray, IntArray
from fedslice.common.errors import UserError
from fedslice.envs.network import Network
from fedslice.federation.access.third_party import ThirdParty
from fedslice.federation.access.vertical import REPORTED_PAIRS, Reports, Valuation
from fedslice.federation.secure_sum import agreed_key


class SealedReports(NamedTuple):
    nonce: bytes
    boxes: list[bytes]  # one for each device


def _cipher(own: X25519PrivateKey, other: bytes) -> AESGCM:
    return AESGCM(agreed_key(own, other, b"fedslice sealed report"))


class KeyHolder:
    """The actor's side."""

    def __init__(self, network: Network, device_keys: Sequence[bytes]) -> None:
        self._inside = ThirdParty(network)
        self._key = X25519PrivateKey.generate()
        self._ciphers = [_cipher(self._key, public) for public in device_keys]

    def public_key(self) -> bytes:
        return self._key.public_key().public_bytes_raw()

    def select(self, sealed: SealedReports, price_per_mhz: FloatArray, seed: int) -> IntArray:
        return self._inside.select(self._open(sealed), price_per_mhz.copy(), seed)

    def value(self, sealed: SealedReports, services: IntArray, count: int) -> Valuation:
        return self._inside.value(self._open(sealed), services, count)

    def _open(self, sealed: SealedReports) -> Reports:
        pairs = zip(self._ciphers, sealed.boxes, strict=True)
        plain = b"".join(cipher.decrypt(sealed.nonce, box, None) for cipher, box in pairs)
        shape = (len(self._ciphers), len(Reports._fields), -1, REPORTED_PAIRS)
        fields = np.frombuffer(plain).reshape(shape).transpose(1, 2, 0, 3).copy()
        return Reports(fields[0].astype(int), fields[1].astype(int), *fields[2:])


def _answer(pending: Any) -> Any:
    try:
        return ray.get(pending)
    except ray.exceptions.RayActorError as error:
        raise UserError("the third party's actor died; go on with `resume=True`") from error


class SealedThirdParty(ThirdParty):
    """The devices' side: seals each one's report and hands the boxes to the actor."""

    def __init__(self, network: Network, devices: int) -> None:
        keys = [X25519PrivateKey.generate() for _ in range(devices)]
        public = [key.public_key().public_bytes_raw() for key in keys]
        holder: Any = ray.remote(num_cpus=0)(KeyHolder)
        self.actor = holder.remote(network, public)
        theirs = _answer(self.actor.public_key.remote())
        self._ciphers = [_cipher(key, theirs) for key in keys]
        self._sent = 0

    def seal(self, reports: Reports) -> SealedReports:
        self._sent += 1
        nonce, by_device = self._sent.to_bytes(12), np.stack(reports).transpose(2, 0, 1, 3)
        pairs = zip(self._ciphers, by_device, strict=True)
        return SealedReports(nonce, [own.encrypt(nonce, row.tobytes(), None) for own, row in pairs])

    def select(self, reports: Reports, price_per_mhz: FloatArray, seed: int) -> IntArray:
        return np.array(_answer(self.actor.select.remote(self.seal(reports), price_per_mhz, seed)))

    def value(self, reports: Reports, services: IntArray, count: int) -> Valuation:
        valuation: Valuation = _answer(self.actor.value.remote(self.seal(reports), services, count))
        return valuation
