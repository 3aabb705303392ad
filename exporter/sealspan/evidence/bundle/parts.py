"""Works out which records each shard gives to an export."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import pyarrow as pa

from sealspan.evidence.bundle.format import Range
from sealspan.evidence.bundle.query import Chosen, Query
from sealspan.evidence.shard import Shard
from sealspan.lake.graph.rows import among

_OF_SPANS = """
    SELECT seq, kind, body ->> '$.evidence', action_id, trace_id, root_run_id
    FROM (SELECT *, body ->> '$.span_id' AS span_id FROM journal_rows WHERE {in_traces}) AS record
    JOIN spans USING (trace_id, span_id)
    WHERE coalesce(root_run_id, run) = run"""
_OF_ACTIONS = "SELECT seq, kind, body ->> '$.evidence', action_id, trace_id, root_run_id FROM journal_rows WHERE {}"
_EARLIER_APPROVALS = """
    SELECT seq FROM journal_rows
    WHERE seq < $first AND kind IN ('approval', 'approval_request')
        AND action_id IN (SELECT action_id FROM journal_rows WHERE seq >= $first AND seq < $stop)"""
_USES = """
    WITH chosen AS (SELECT seq, kind, received_at FROM journal_rows SEMI JOIN seqs USING (seq) WHERE seq >= $first)
    SELECT seq FROM journal_rows
    WHERE kind = 'approval_use' AND seq > $first AND received_at <= (SELECT max(received_at) FROM chosen)
        AND (body ->> '$.request_seq')::BIGINT IN (SELECT seq FROM chosen WHERE kind = 'approval_request')"""


@dataclass(frozen=True)
class Part:
    """What an export takes from one shard. A bundle adds the records that these rest on."""

    shard: Shard
    records: Sequence[int]
    whole: Range | None = None

    @property
    def whole_seqs(self) -> range:
        return range(self.whole.first, self.whole.stop) if self.whole else range(0)


class _Row(NamedTuple):
    origin: str
    seq: int
    kind: str
    evidence: str
    action_id: str | None
    trace_id: str
    run: str | None


def range_of(shard: Shard, query: Query) -> Range:
    """A clock can step back, so the range runs from the first record that is late enough to the last early enough."""
    first, stop = shard.journal.first_seq, shard.journal.size
    if query.since:
        [found] = shard.column("SELECT min(seq) FROM journal_rows WHERE received_at >= $at", {"at": query.since})
        first = stop if found is None else max(found, first)
    if query.until:
        [found] = shard.column("SELECT max(seq) FROM journal_rows WHERE received_at < $at", {"at": query.until})
        stop = first if found is None else max(found + 1, first)
    return Range(first, stop, _journal_time(query.since), _journal_time(query.until))


def range_part(shard: Shard, query: Query) -> Part:
    whole = range_of(shard, query)
    earlier = shard.column(_EARLIER_APPROVALS, {"first": whole.first, "stop": whole.stop})
    uses = _uses(shard, [*earlier, whole.first - 1]) if earlier else []
    return Part(shard, [*earlier, *(seq for seq in uses if seq < whole.first)], whole)


def selected_parts(shards: Sequence[Shard], spans: Chosen) -> list[Part]:
    """The records made from these spans, the rest of each executor's action, and the decisions on them."""
    in_traces, values = spans.in_traces()
    chosen = _rows(shards, _OF_SPANS.format(in_traces=in_traces), values, spans=spans.spans)
    if ids := {row.action_id for row in chosen if row.action_id and row.kind != "approval"}:
        in_actions, values = among("action_id", ids)
        chosen |= _belonging(chosen, _rows(shards, _OF_ACTIONS.format(in_actions), values) - chosen)
    parts = []
    for shard in shards:
        own = [row for row in chosen if row.origin == shard.origin]
        seqs = [row.seq for row in own]
        has_requests = any(row.kind == "approval_request" for row in own)
        parts.append(Part(shard, seqs + (_uses(shard, seqs) if has_requests else [])))
    return parts


def _belonging(chosen: set[_Row], others: set[_Row]) -> set[_Row]:
    """Any span can name any action id, and so must not bring along another run's records."""
    executed = {row.action_id for row in chosen if row.evidence == "executor"}
    found = {row for row in others if row.evidence in ("executor", "signed") and row.action_id in executed}
    namesakes = [row for row in others - found if row.kind == "action"]
    elsewhere = {(row.action_id, place) for row in namesakes for place in (row.trace_id, row.run) if place}
    elsewhere -= {(row.action_id, place) for row in chosen for place in (row.trace_id, row.run)}
    return found | {
        row
        for row in others
        if (row.kind, row.evidence) == ("approval", "declared")
        and elsewhere.isdisjoint([(row.action_id, row.trace_id), (row.action_id, row.run)])
    }


def _rows(shards: Sequence[Shard], sql: str, values: dict[str, str], **tables: pa.Table) -> set[_Row]:
    return {
        _Row(shard.origin, *cells)
        for shard in shards
        for batch in shard.batches(sql, values, **tables)
        for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True)
        if cells[0] >= shard.journal.first_seq
    }


def _uses(shard: Shard, seqs: Sequence[int]) -> list[int]:
    return shard.column(_USES, {"first": min(seqs)}, seqs=pa.table({"seq": seqs}))


def _journal_time(moment: datetime | None) -> str | None:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "000Z") if moment else None
