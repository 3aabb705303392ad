"""Recomputes what a seal covers from the lake's rows."""

from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

import pyarrow as pa

from sealspan.journal.seal import arrival, span_digests, span_salts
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
    contents = list(map(encode_span, spans_of(rows)))
    content_digests = [sha256(content).digest() for content in contents]
    micros = [(value or 0) % (1 << 64) for value in rows["received_at"].cast(pa.int64()).to_pylist()]
    from_seeds = span_salts([seed or b"" for seed in rows["seed"].to_pylist()], content_digests)
    salts = [own or from_seed for own, from_seed in zip(rows["salt"].to_pylist(), from_seeds, strict=True)]
    digests = span_digests(salts, map(arrival, micros), content_digests)
    flushes = [flush or 0 for flush in rows["flush"].to_pylist()]
    ids = rows["trace_id"].to_pylist(), rows["span_id"].to_pylist()
    return map(SealedRow, flushes, *ids, contents, content_digests, micros, salts, digests, strict=True)
