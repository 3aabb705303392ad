"""Keeps as many of a bundle's rows as a report can show, while they are being verified."""

from collections import defaultdict
from dataclasses import dataclass, field
from hashlib import sha256

import msgspec
import pyarrow as pa

from sealspan.evidence.bundle.check_records import RecordCheck
from sealspan.evidence.bundle.format import SpanLine
from sealspan.journal.approvals import concerns_approvals
from sealspan.journal.record import ERASABLE_KINDS, Record
from sealspan.lake.connection import Connection, open_database
from sealspan.lake.schema import FORMATS
from sealspan.lake.tables import decode_ids, records_table
from sealspan_processors.columns import SPAN_FIELDS
from sealspan_processors.span import decode_span

MAX_ACTIONS = 1000
MAX_RECORDS = 50_000
MAX_UNRELATED_SPANS = 50_000
MAX_BYTES = 128 << 20

_SPAN_ROWS = pa.schema([*SPAN_FIELDS, *map(FORMATS["spans"].schema.field, ("received_at", "digest"))])


@dataclass
class Excerpt:
    """All the records of the first actions, and the spans that may lead to them."""

    records: dict[str, list[Record]] = field(default_factory=lambda: defaultdict(list))
    journals: list[RecordCheck] = field(default_factory=list)
    checked: set[tuple[str, int]] = field(default_factory=set)
    """The records that the check of approvals looks at."""
    records_left_out: int = 0
    spans_left_out: int = 0
    _spans: list[SpanLine] = field(default_factory=list)
    _actions: set[str | None] = field(default_factory=set)
    _traces: set[bytes] = field(default_factory=set)
    _count: int = 0
    _bytes: int = 0

    def add_record(self, origin: str, record: Record) -> None:
        if record.kind not in ERASABLE_KINDS or not record.body_json:
            return
        ids = decode_ids(record.body_json)
        action_id = ids.action_id or record.hash
        has_room = self._count < MAX_RECORDS and self._bytes < MAX_BYTES
        if not has_room or (action_id not in self._actions and len(self._actions) >= MAX_ACTIONS):
            self.records_left_out += 1
            return
        self._actions.add(action_id)
        self._traces.add((ids.trace_id or "").encode())
        if concerns_approvals(record):
            self.checked.add((origin, record.seq))
        # Written afresh, so that a repeated key cannot make DuckDB read it otherwise than the verifier did.
        self.records[origin].append(msgspec.structs.replace(record, body_json=msgspec.json.encode(record.body)))
        self._count, self._bytes = self._count + 1, self._bytes + len(record.body_json)

    def add_span(self, line: SpanLine) -> None:
        is_related = bytes(memoryview(line.span)[2:34]) in self._traces  # A span's first field is its trace id.
        if self._bytes < MAX_BYTES and (is_related or len(self._spans) < MAX_UNRELATED_SPANS):
            self._spans.append(line)
            self._bytes += len(line.span)
        else:
            self.spans_left_out += 1

    def add_journal(self, records: RecordCheck) -> None:
        self.journals.append(records)

    def connect(self) -> Connection:
        """A new database that holds these rows, and nothing else."""
        spans = [
            msgspec.structs.asdict(decode_span(line.span))
            | {"received_at": line.received_micros, "digest": int.from_bytes(sha256(line.span).digest()[:7])}
            for line in self._spans
        ]
        tables = [FORMATS["records"].schema.append(pa.field("shard", pa.string())).empty_table()]
        for journal in self.journals:
            origin = journal.entry.origin
            policies = [record for record in journal.standing_records() if record.kind == "policy"]
            rows = records_table(policies + self.records[origin])
            tables.append(rows.append_column("shard", pa.array([origin] * rows.num_rows, pa.string())))
        connection = open_database()
        verified_spans = connection.from_arrow(pa.Table.from_pylist(spans, _SPAN_ROWS))
        verified_spans.select("*, NULL::VARCHAR AS shard").create("span_rows")
        connection.from_arrow(pa.concat_tables(tables)).create("record_rows")
        return connection
