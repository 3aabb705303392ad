"""Spans and records to Arrow tables, and back."""

from collections.abc import Iterator, Sequence
from itertools import islice

import msgspec
import numpy as np
import pyarrow as pa

from sealspan.journal.record import ERASABLE_KINDS, Record
from sealspan.lake.schema import FORMATS
from sealspan_processors.columns import SPAN_FIELDS
from sealspan_processors.span import Span

_RECORDS_AT_ONCE = 50_000


def digest_prefixes(digests: Sequence[bytes | bytearray]) -> np.ndarray:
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
