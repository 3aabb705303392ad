"""Forensic copies: the raw operation, encrypted in the tool's process to a key that the receiver does not hold."""

import hashlib
from datetime import timedelta
from pathlib import Path

import msgspec
from cryptography.exceptions import InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import hpke, serialization
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from sealspan import executor_pb2 as pb
from sealspan.boundary.endpoint import StrPath
from sealspan.boundary.errors import BoundaryError
from sealspan.boundary.operation import Operation, readable
from sealspan.errors import CheckFailedError, SealspanError
from sealspan.journal.forensic import MAX_COPY_BYTES, MAX_RETENTION

_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)  # RFC 9180


class RawOperation(msgspec.Struct, frozen=True):
    operation: str
    headers: tuple[str, ...]
    body: bytes


class Forensic:
    """Asks for a forensic copy of an action. `public_key` is the file that `sealspan forensic keygen` wrote."""

    def __init__(self, public_key: StrPath, *, reason: str, retention: timedelta) -> None:
        if not reason.strip():
            raise BoundaryError("a forensic copy needs a reason")
        if not timedelta(seconds=1) <= retention <= MAX_RETENTION:
            raise BoundaryError(f"a forensic copy's retention must be between 1 second and {MAX_RETENTION.days} days")
        try:
            key = serialization.load_pem_public_key(_read_pem(public_key))
        except ValueError, UnsupportedAlgorithm:
            key = None
        if not isinstance(key, X25519PublicKey):
            raise BoundaryError(f"{public_key} is not an X25519 public key; make one with `sealspan forensic keygen`")
        self._key, self._reason, self._retention = key, reason, retention

    def seal(self, action_id: str, operation: Operation) -> pb.ForensicCopy:
        raw = RawOperation(readable(operation.text), tuple(map(readable, operation.headers)), operation.body)
        ciphertext = _SUITE.encrypt(msgspec.msgpack.encode(raw), self._key, _label(action_id))
        if len(ciphertext) > MAX_COPY_BYTES:
            raise BoundaryError(f"the operation is over the {MAX_COPY_BYTES >> 20} MiB that a forensic copy can hold")
        return pb.ForensicCopy(
            ciphertext=ciphertext,
            recipient=fingerprint(self._key),
            reason=readable(self._reason),
            retention_seconds=int(self._retention.total_seconds()),
        )


def fingerprint(key: X25519PublicKey) -> str:
    return hashlib.sha256(key.public_bytes_raw()).hexdigest()


def generate_key_pair() -> tuple[bytes, bytes]:
    """The private and the public key, as PEM."""
    key, pem = X25519PrivateKey.generate(), serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private, key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)


def load_private_key(path: StrPath) -> X25519PrivateKey:
    try:
        key = serialization.load_pem_private_key(_read_pem(path), password=None)
    except ValueError, TypeError, UnsupportedAlgorithm:
        key = None
    if not isinstance(key, X25519PrivateKey):
        raise SealspanError(f"{path} is not an unencrypted X25519 private key in PEM form")
    return key


def unseal(action_id: str, ciphertext: bytes, key: X25519PrivateKey) -> RawOperation:
    try:
        return msgspec.msgpack.decode(_SUITE.decrypt(ciphertext, key, _label(action_id)), type=RawOperation)
    except InvalidTag, ValueError:
        raise CheckFailedError(f"the forensic copy is damaged, or was not made for {action_id}") from None


def _label(action_id: str) -> bytes:
    return f"sealspan/forensic/v1 {action_id}".encode()


def _read_pem(path: StrPath) -> bytes:
    try:
        return Path(path).read_text(encoding="utf-8-sig").encode()
    except OSError as error:
        raise BoundaryError(f"cannot read {path}: {error.strerror}") from None
