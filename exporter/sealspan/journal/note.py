"""C2SP signed notes with Ed25519 keys (c2sp.org/signed-note)."""

import base64
import binascii
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from hashlib import sha256
from typing import Self

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey

from sealspan.errors import CheckFailedError, SealspanError

ED25519 = 0x01
COSIGNATURE = 0x04
MAX_SIGNATURES = 100

_PRIVATE_PREFIX = "PRIVATE+KEY+"
_NAME = re.compile(r"[^\s+\x00-\x1f]+")
_SIGNATURE_LINE = re.compile(rf"— ({_NAME.pattern}) (\S+)")
_FORBIDDEN = re.compile(r"[\x00-\x09\x0b-\x1f\ud800-\udfff]")


class BadKeyError(SealspanError):
    pass


class MalformedNoteError(CheckFailedError):
    pass


class UnknownSignerError(CheckFailedError):
    """The note carries no signature by the trusted key."""


class BadSignatureError(CheckFailedError):
    """The note names the trusted key, but that key did not sign this text."""


def encode_base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def decode_base64(text: str) -> bytes:
    """Accept only the one spelling of each value, so that no change to a note goes unseen."""
    data = base64.b64decode(text.encode(), validate=True)
    if encode_base64(data) != text:
        raise binascii.Error("not canonical base64")
    return data


@dataclass(frozen=True)
class Verifier:
    name: str
    public_key: bytes
    algorithm: int = ED25519

    @classmethod
    def parse(cls, text: str) -> Self:
        if text.strip().startswith(_PRIVATE_PREFIX):
            raise BadKeyError("this is a private key: give the public one, which `sealspan keys public` prints")
        name, key_id, algorithm, key = _split_key(text)
        verifier = cls(name, key, algorithm)
        _check_key_id(verifier, key_id)
        return verifier

    @cached_property
    def key_id(self) -> bytes:
        return sha256(self.name.encode() + b"\n" + bytes([self.algorithm]) + self.public_key).digest()[:4]

    def __str__(self) -> str:
        return f"{self.name}+{self.key_id.hex()}+{encode_base64(bytes([self.algorithm]) + self.public_key)}"

    def verify(self, message: bytes, signature: bytes) -> None:
        try:
            Ed25519PublicKey.from_public_bytes(self.public_key).verify(signature, message)
        except InvalidSignature:
            raise BadSignatureError(f"the signature by {self.name}+{self.key_id.hex()} is not valid") from None


class Signer:
    def __init__(self, name: str, key: Ed25519PrivateKey) -> None:
        if not _NAME.fullmatch(name):
            raise BadKeyError("a key's name cannot be empty or hold spaces or a plus sign")
        self._key = key
        self.verifier = Verifier(name, key.public_key().public_bytes_raw())

    @classmethod
    def generate(cls, name: str) -> Self:
        return cls(name, Ed25519PrivateKey.generate())

    @classmethod
    def parse(cls, text: str) -> Self:
        if not text.strip().startswith(_PRIVATE_PREFIX):
            raise BadKeyError(f"this is not a private key: those begin with {_PRIVATE_PREFIX}")
        name, key_id, _, seed = _split_key(text.strip().removeprefix(_PRIVATE_PREFIX))
        signer = cls(name, Ed25519PrivateKey.from_private_bytes(seed))
        _check_key_id(signer.verifier, key_id)
        return signer

    def private_text(self) -> str:
        seed = encode_base64(bytes([ED25519]) + self._key.private_bytes_raw())
        return f"{_PRIVATE_PREFIX}{self.verifier.name}+{self.verifier.key_id.hex()}+{seed}"

    def sign(self, message: bytes) -> bytes:
        return self._key.sign(message)


@dataclass(frozen=True)
class Signature:
    name: str
    key_id: bytes
    value: bytes

    @classmethod
    def parse(cls, line: str) -> Self:
        try:
            if (match := _SIGNATURE_LINE.fullmatch(line)) and len(data := decode_base64(match[2])) > 4:
                return cls(match[1], data[:4], data[4:])
        except binascii.Error:
            pass
        raise MalformedNoteError("a signature line is not a dash, a key's name and base64")

    def __str__(self) -> str:
        return f"— {self.name} {encode_base64(self.key_id + self.value)}\n"


@dataclass(frozen=True)
class Note:
    """Text and signatures. Nothing in it is trusted until `verify` has returned."""

    text: str
    signatures: tuple[Signature, ...]

    @classmethod
    def parse(cls, signed: str) -> Self:
        text, separator, block = signed.rpartition("\n\n")
        if not separator or not block.endswith("\n") or _FORBIDDEN.search(signed):
            raise MalformedNoteError("not a signed note: that is text, an empty line, then signature lines")
        lines = block[:-1].split("\n")
        if len(lines) > MAX_SIGNATURES:
            raise MalformedNoteError(f"the note has more than {MAX_SIGNATURES} signatures")
        return cls(text + "\n", tuple(map(Signature.parse, lines)))

    @classmethod
    def sign(cls, text: str, *signers: Signer) -> Self:
        message = text.encode()
        return cls(text, tuple(Signature(s.verifier.name, s.verifier.key_id, s.sign(message)) for s in signers))

    def __str__(self) -> str:
        return self.text + "\n" + "".join(map(str, self.signatures))

    def signatures_by(self, key: Verifier) -> Iterator[bytes]:
        return (s.value for s in self.signatures if (s.name, s.key_id) == (key.name, key.key_id))

    def verify(self, key: Verifier) -> None:
        if key.algorithm != ED25519 or not (signatures := list(self.signatures_by(key))):
            raise UnknownSignerError(f"not signed by the key {key.name}+{key.key_id.hex()}")
        for signature in signatures:
            key.verify(self.text.encode(), signature)


def _split_key(text: str) -> tuple[str, str, int, bytes]:
    try:
        name, key_id, encoded = text.strip().split("+", 2)
        algorithm, *key = decode_base64(encoded)
    except ValueError:
        raise BadKeyError("not a key: one is a single line of the form name+id+base64") from None
    if not _NAME.fullmatch(name) or algorithm not in (ED25519, COSIGNATURE) or len(key) != 32:
        raise BadKeyError("not an Ed25519 key of the form name+id+base64")
    return name, key_id, algorithm, bytes(key)


def _check_key_id(verifier: Verifier, stated: str) -> None:
    if stated != verifier.key_id.hex():
        raise BadKeyError("the key's id does not match its name and content: it was cut or edited")
