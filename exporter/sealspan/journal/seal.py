"""Seals: one Merkle root, in the journal, over the spans of one flush to the lake. Pure.

salt        = SHA-256(seed of the trace || content digest), first 16 bytes
span digest = SHA-256(salt || arrival time in microseconds, 8 bytes big-endian || content digest)
leaf        = RFC 6962 leaf hash of one trace's span digests, sorted and joined
"""

from collections.abc import Iterable
from hashlib import sha256

from sealspan.journal.merkle import leaf_hash

SALT_BYTES = 16


def trace_seed(flush_key: bytes, trace_id: str) -> bytes:
    return sha256(flush_key + trace_id.encode()).digest()[:SALT_BYTES]


def span_salt(seed: bytes, content_digest: bytes) -> bytes:
    return sha256(seed + content_digest).digest()[:SALT_BYTES]


def span_digest(salt: bytes, received_micros: int, content_digest: bytes) -> bytes:
    return sha256(salt + received_micros.to_bytes(8) + content_digest).digest()


def trace_leaf(span_digests: Iterable[bytes]) -> bytes:
    return leaf_hash(b"".join(sorted(span_digests)))
