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


def span_salts(seeds: Iterable[bytes], content_digests: Iterable[bytes]) -> list[bytes]:
    return [sha256(seed + digest).digest()[:SALT_BYTES] for seed, digest in zip(seeds, content_digests, strict=True)]


def arrival(received_micros: int) -> bytes:
    return received_micros.to_bytes(8)


def span_digests(salts: Iterable[bytes], arrivals: Iterable[bytes], content_digests: Iterable[bytes]) -> list[bytes]:
    return [sha256(parts).digest() for parts in map(b"".join, zip(salts, arrivals, content_digests, strict=True))]


def trace_leaf(digests: Iterable[bytes]) -> bytes:
    return leaf_hash(b"".join(sorted(digests)))
