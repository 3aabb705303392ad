"""Works out which records each shard gives to an export."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import pyarrow as pa

from sealspan.evidence.bundle.format import Range
from sealspan.evidence.bundle.query import Chosen, Query
from sealspan.evidence.shard import Shard
from sealspan.lake.graph.rows import among

_ROW = """seq, kind, body ->> '$.evidence', action_id, trace_id, root_run_id,
    coalesce(body ->> '$.action.approval_seq', body ->> '$.approval.request_seq')::BIGINT"""
_OF_SPANS = f"""
    SELECT {_ROW} FROM (SELECT *, body ->> '$.span_id' AS span_id FROM journal_rows WHERE {{}}) AS record
    JOIN spans USING (trace_id, span_id)
    WHERE coalesce(root_run_id, run) = run"""
_OF_ACTIONS = f"SELECT {_ROW} FROM journal_rows WHERE {{}}"
_ACROSS_THE_ENDS = """
    SELECT DISTINCT action_id FROM journal_rows
    WHERE (seq < $first OR seq >= $stop)
        AND action_id IN (SELECT action_id FROM journal_rows WHERE seq >= $first AND seq < $stop)"""
_USES = """
    WITH chosen AS (SELECT seq, kind, received_at FROM journal_rows SEMI JOIN seqs USING (seq) WHERE seq >= $first)
    SELECT seq FROM journal_rows
    WHERE kind = 'approval_use' AND seq > $first AND received_at <= (SELECT max(received_at) FROM chosen)
        AND (body ->> '$.request_seq')::BIGINT IN (SELECT seq FROM chosen WHERE kind = 'approval_request')"""
_ENFORCED = ("executor", "signed")


@dataclass(frozen=True)
class Part:
    """What an export takes from one shard. A bundle adds the records that these rest on."""

    shard: Shard
    records: Collection[int]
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
    cites: int | None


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
    """The range, and the rest of each action that it cuts, which would otherwise seem to lack approval or outcome."""
    whole = range_of(shard, query)
    rows = _of_actions([shard], shard.column(_ACROSS_THE_ENDS, {"first": whole.first, "stop": whole.stop}))
    within = {row for row in rows if whole.first <= row.seq < whole.stop}
    traces = {(row.action_id, row.trace_id) for row in within}
    chosen = {row for row in rows if (row.action_id, row.trace_id) in traces}
    return Part(shard, _seqs_in(shard, chosen | _belonging(chosen, rows - chosen)), whole)


def selected_parts(shards: Sequence[Shard], spans: Chosen) -> list[Part]:
    """The records made from these spans, the rest of their actions, and the decisions on those."""
    in_traces, values = spans.in_traces()
    chosen = _rows(shards, _OF_SPANS.format(in_traces), values, spans=spans.spans)
    ids = {row.action_id for row in chosen if row.action_id and row.kind != "approval"}
    chosen |= _belonging(chosen, _of_actions(shards, ids) - chosen)
    return [Part(shard, _seqs_in(shard, chosen)) for shard in shards]


def _belonging(chosen: set[_Row], others: set[_Row]) -> set[_Row]:
    """Any span can name any action id, and so must not bring along another run's records."""
    executed = {row.action_id for row in chosen if row.evidence in _ENFORCED}
    found = {row for row in others if row.evidence in _ENFORCED and row.action_id in executed}
    namesakes = [row for row in others - found if row.kind == "action"]
    elsewhere = {(row.action_id, place) for row in namesakes for place in (row.trace_id, row.run) if place}
    elsewhere -= {(row.action_id, place) for row in chosen for place in (row.trace_id, row.run)}
    return found | {
        row
        for row in others
        if (row.kind, row.evidence) == ("approval", "declared")
        and elsewhere.isdisjoint([(row.action_id, row.trace_id), (row.action_id, row.run)])
    }


def _of_actions(shards: Sequence[Shard], ids: Collection[str]) -> set[_Row]:
    in_actions, values = among("action_id", ids)
    return _rows(shards, _OF_ACTIONS.format(in_actions), values) if ids else set()


def _rows(shards: Sequence[Shard], sql: str, values: dict[str, Any], **tables: pa.Table) -> set[_Row]:
    return {
        _Row(shard.origin, *cells)
        for shard in shards
        for batch in shard.batches(sql, values, **tables)
        for cells in zip(*(column.to_pylist() for column in batch.columns), strict=True)
    }


def _seqs_in(shard: Shard, rows: set[_Row]) -> set[int]:
    """The shard's share of these rows, with those that they cite, erased or not, and the uses of their requests."""
    own = [row for row in rows if row.origin == shard.origin]
    seqs = {seq for row in own for seq in (row.seq, row.cites) if seq and seq >= shard.journal.first_seq}
    if seqs and any(row.kind == "approval_request" for row in own):
        seqs.update(shard.column(_USES, {"first": min(seqs)}, seqs=pa.table({"seq": list(seqs)})))
    return seqs


def _journal_time(moment: datetime | None) -> str | None:
    return moment.astimezone(UTC).isoformat(timespec="microseconds").replace("+00:00", "000Z") if moment else None
