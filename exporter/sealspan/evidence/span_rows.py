"""Recomputes what a seal covers from the lake's rows."""

from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

import pyarrow as pa

from sealspan.journal.seal import span_digest, span_salt
from sealspan.lake.tables import spans_of
from sealspan_processors.span import encode_span


class SealedRow(NamedTuple):
    flush: int
    trace_id: str
    span_id: str
    content: bytes
    content_digest: bytes
    received_micros: int
    salt: bytes
    digest: bytes


def sealed_rows(rows: pa.Table | pa.RecordBatch) -> Iterator[SealedRow]:
    """A row with a value missing or out of range still gets a digest, which then matches no seal."""
    arrivals = rows["received_at"].cast(pa.int64()).to_pylist()
    others = (rows[name].to_pylist() for name in ("flush", "seed", "salt"))
    for span, arrival, flush, seed, salt in zip(spans_of(rows), arrivals, *others, strict=True):
        content, micros = encode_span(span), (arrival or 0) % (1 << 64)
        content_digest = sha256(content).digest()
        salt = salt or span_salt(seed or b"", content_digest)
        digest = span_digest(salt, micros, content_digest)
        yield SealedRow(flush or 0, span.trace_id, span.span_id, content, content_digest, micros, salt, digest)
