"""Spans and records to Arrow tables, and back."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice
from operator import attrgetter

import msgspec
import numpy as np
import pyarrow as pa

from sealspan.journal import seal
from sealspan.journal.housekeeping import Seal
from sealspan.journal.merkle import root_of
from sealspan.journal.record import ERASABLE_KINDS, Record
from sealspan.lake.schema import FORMATS, SPAN_FIELDS
from sealspan_processors.span import Span

_RECORDS_AT_ONCE = 50_000


@dataclass
class Flush:
    """The spans that reach the lake together under one seal. Sealing them again gives the same root."""

    number: int
    key: bytes
    spans: list[Span] = field(default_factory=list)
    digests: list[bytes] = field(default_factory=list)
    received_micros: list[int] = field(default_factory=list)
    size_bytes: int = 0

    def add(self, spans: Sequence[Span], digests: Sequence[bytes], received_at: int, size_bytes: int) -> None:
        self.spans += spans
        self.digests += digests
        self.received_micros += [received_at // 1000] * len(spans)
        self.size_bytes += size_bytes


@dataclass(frozen=True)
class SealedFlush:
    seal: Seal
    spans: pa.Table
    leaves: pa.Table


def seal_flush(flush: Flush) -> SealedFlush:
    columns = [pa.array(list(map(attrgetter(f.name), flush.spans)), f.type) for f in SPAN_FIELDS]
    traces = columns[0].dictionary_encode()
    trace_ids, trace_of_span = traces.dictionary.to_pylist(), traces.indices.to_numpy()
    seeds = [seal.trace_seed(flush.key, trace_id) for trace_id in trace_ids]

    digests_by_trace: list[list[bytes]] = [[] for _ in trace_ids]
    for trace, digest, micros in zip(trace_of_span.tolist(), flush.digests, flush.received_micros, strict=True):
        digests_by_trace[trace].append(seal.span_digest(seal.span_salt(seeds[trace], digest), micros, digest))

    count = len(flush.spans)
    columns += [
        np.array(flush.received_micros, "datetime64[us]"),
        np.full(count, flush.number),
        digest_prefixes(flush.digests),
        pa.array(seeds, pa.binary()).take(trace_of_span),
        pa.nulls(count, pa.binary()),
    ]
    leaves = pa.table(
        [
            np.full(len(trace_ids), flush.number),
            np.full(len(trace_ids), max(flush.received_micros), "datetime64[us]"),
            trace_ids,
            list(map(len, digests_by_trace)),
            list(map(seal.trace_leaf, digests_by_trace)),
        ],
        schema=FORMATS["leaves"].schema,
    ).sort_by("trace_id")
    root = root_of(leaves["leaf"].to_pylist())
    spans = pa.table(columns, schema=FORMATS["spans"].schema)
    return SealedFlush(Seal(flush.number, root.hex(), len(trace_ids), count), spans, leaves)


def digest_prefixes(digests: Sequence[bytes]) -> np.ndarray:
    return np.frombuffer(b"".join(digests), ">i8")[::4].astype(np.int64)


def spans_of(table: pa.Table) -> Iterator[Span]:
    return map(Span, *(table[name].to_pylist() for name in SPAN_FIELDS.names))


class _Subject(msgspec.Struct, gc=False):
    action_id: str | None = None


class _Ids(msgspec.Struct, gc=False):
    trace_id: str | None = None
    root_run_id: str | None = None
    action: _Subject = msgspec.field(default_factory=_Subject)
    approval: _Subject = msgspec.field(default_factory=_Subject)


_decode_ids = msgspec.json.Decoder(_Ids).decode


def records_table(records: Sequence[Record]) -> pa.Table:
    ids = [_decode_ids(r.body_json) if r.body_json and r.kind in ERASABLE_KINDS else _Ids() for r in records]
    schema = FORMATS["records"].schema
    columns = [
        [record.seq for record in records],
        [record.hash for record in records],
        [record.kind for record in records],
        pa.array([record.received_at[:26] + "Z" for record in records], pa.string()).cast(
            schema.field("received_at").type
        ),
        [found.trace_id for found in ids],
        [found.action.action_id or found.approval.action_id for found in ids],
        [found.root_run_id for found in ids],
        [record.body_json for record in records],
    ]
    return pa.table(columns, schema=schema)


def record_tables(records: Iterator[Record]) -> Iterator[pa.Table]:
    while some := list(islice(records, _RECORDS_AT_ONCE)):
        yield records_table(some)
