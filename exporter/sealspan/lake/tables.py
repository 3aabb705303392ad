"""Spans and records to Arrow tables, and back."""

from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from itertools import islice

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import astuple

from sealspan.journal.record import ERASABLE_KINDS, Record
from sealspan.lake.schema import FORMATS
from sealspan_processors.columns import SPAN_FIELDS
from sealspan_processors.span import Span

_RECORDS_AT_ONCE = 50_000
_RECORD_TYPE = pa.struct(FORMATS["records"].schema)


def digest_prefixes(digests: Sequence[bytes | bytearray]) -> np.ndarray:
    return np.frombuffer(b"".join(digests), ">i8")[::4].astype(np.int64)


def spans_of(table: pa.Table) -> Iterator[Span]:
    return map(Span, *(table[name].to_pylist() for name in SPAN_FIELDS.names), strict=True)


class _Subject(msgspec.Struct, gc=False, frozen=True):
    action_id: str | None = None


class RecordIds(msgspec.Struct, gc=False):
    trace_id: str | None = None
    root_run_id: str | None = None
    action: _Subject = _Subject()
    approval: _Subject = _Subject()

    @property
    def action_id(self) -> str | None:
        return self.action.action_id or self.approval.action_id


decode_ids = msgspec.json.Decoder(RecordIds).decode
_NO_IDS = RecordIds()


def record_rows(records: Sequence[Record]) -> pa.StructArray:
    times = {text: _micros(text) for text in {record.received_at for record in records}}
    rows = []
    for seq, record_hash, _, kind, received_at, body in map(astuple, records):
        ids = decode_ids(body) if body and kind in ERASABLE_KINDS else _NO_IDS
        rows.append((seq, record_hash, kind, times[received_at], ids.trace_id, ids.action_id, ids.root_run_id, body))
    return pa.array(rows, _RECORD_TYPE)


def records_table(records: Sequence[Record]) -> pa.Table:
    return pa.Table.from_struct_array(record_rows(records))


def record_tables(records: Iterator[Record]) -> Iterator[pa.Table]:
    while some := list(islice(records, _RECORDS_AT_ONCE)):
        yield records_table(some)


def _micros(received_at: str) -> int:
    return (datetime.fromisoformat(received_at[:26]) - datetime(1970, 1, 1)) // timedelta(microseconds=1)
