"""One journal line: its bytes, and the checks that it passes by itself.

    {"body":B,"envelope":E,"hash":"H","salt":"S"}     or, once erased,     {"envelope":E,"hash":"H"}

H is the RFC 6962 leaf hash of E, and E holds SHA-256(S || B).
"""

import re
from hashlib import sha256
from typing import Any, NamedTuple

import msgspec

from sealspan.errors import CheckFailedError
from sealspan.journal.merkle import leaf_hash

FORMAT_VERSION = 1
NO_PREVIOUS = "0" * 64
SALT_DIGITS = 32
MAX_LINE_BYTES = 16 << 20
ERASABLE_KINDS = frozenset({"action", "approval", "approval_request"})

_BODY_START = b'{"body":'
_ENVELOPE = b'{"body_digest":"%b","kind":"%b","prev":"%b","received_at":"%b","seq":%d,"v":1}'
_TAIL = re.compile(
    rb'"envelope":(\{"body_digest":"(.{64})","kind":"([a-z_]{1,32})","prev":"(.{64})",'
    rb'"received_at":"(.{30})","seq":(0|[1-9][0-9]{0,15}),"v":1\}),"hash":"(.{64})"(?:,"salt":"(.{32})")?\}\n',
    re.DOTALL,
)
_VERSION = re.compile(rb',"v":([0-9]{1,9})\}')


class BadRecordError(CheckFailedError):
    pass


class Draft(NamedTuple):
    """A record that has no place in the journal yet."""

    kind: str
    body: dict[str, Any]


class Record(msgspec.Struct, gc=False):
    seq: int
    hash: str
    prev: str
    kind: str
    received_at: str
    body_json: bytes | None
    """The stored bytes of the body, or None once it is erased."""

    @property
    def body(self) -> dict[str, Any] | None:
        """Parsed afresh on each use."""
        if self.body_json is None:
            return None
        try:
            return _decode_body(self.body_json)
        except msgspec.DecodeError, UnicodeDecodeError, RecursionError:
            raise BadRecordError(f"the body of record {self.seq} is not a JSON object") from None


_decode_body = msgspec.json.Decoder(dict[str, Any]).decode


def format_line(
    seq: int, prev: bytes, kind: bytes, received_at: bytes, body: bytes, salt: bytes
) -> tuple[bytes, bytes]:
    """Return a record's line and its leaf hash. `prev` and `salt` are hex digits."""
    envelope = _ENVELOPE % (sha256(salt + body).hexdigest().encode(), kind, prev, received_at, seq)
    leaf = leaf_hash(envelope)
    return b'{"body":%b,"envelope":%b,"hash":"%b","salt":"%b"}\n' % (body, envelope, leaf.hex().encode(), salt), leaf


def parse_line(line: bytes) -> Record:
    """Check a line, with its newline, against its own hashes. The stored bytes are hashed as they are."""
    tail_at = line.rfind(b'"envelope":{')
    if not (tail := _TAIL.fullmatch(line, max(tail_at, 0))):
        raise BadRecordError(_why_unreadable(line))
    envelope, body_digest, kind, prev, received_at, seq, stated_hash, salt = tail.groups()
    record_hash = sha256(b"\x00" + envelope).hexdigest()
    if record_hash.encode() != stated_hash:
        raise BadRecordError("its envelope does not match its hash")
    if salt is None:
        body = None
        if line[:tail_at] != b"{":
            raise BadRecordError("it has a body but no salt")
    else:
        body = line[len(_BODY_START) : tail_at - 1]
        if not line.startswith(_BODY_START) or line[tail_at - 1] != ord(","):
            raise BadRecordError("it is not laid out as a record")
        if sha256(salt + body).hexdigest().encode() != body_digest:
            raise BadRecordError("its body does not match the digest in its envelope")
    return Record(int(seq), record_hash, prev.decode("latin-1"), kind.decode(), received_at.decode("latin-1"), body)


def stated_previous(line: bytes) -> str | None:
    """The predecessor that a line names, even if the line is damaged."""
    found = re.findall(rb'"prev": ?"([0-9a-f]{64})"', line)
    return found[-1].decode() if found else None


def without_body(line: bytes) -> bytes:
    return b"{" + line[line.rindex(b'"envelope":{') :].partition(b',"salt":')[0].removesuffix(b"}\n") + b"}\n"


def _why_unreadable(line: bytes) -> str:
    if not line.endswith(b"\n"):
        return "its line is cut short"
    if line.endswith(b"\r\n"):
        return "its line ends in CRLF: the file was converted as text, and must be copied byte for byte"
    if (version := _VERSION.search(line[-200:])) and int(version[1]) != FORMAT_VERSION:
        return f"it has format version {int(version[1])}, and this release reads version {FORMAT_VERSION}"
    return "it is not laid out as a record"
