"""Turns what an operator named into the full list of records and spans to erase."""

from collections.abc import Sequence

import msgspec

from sealspan.errors import SealspanError
from sealspan.journal.housekeeping import ErasedSpan, History
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import ERASABLE_KINDS, parse_line
from sealspan.lake.connection import Connection, connect_rows, explained_errors
from sealspan.lake.graph.rows import among, evaluate, load, traces_where, widen
from sealspan.lake.sealed_rows import sealed_rows
from sealspan.layout import Layout
from sealspan.receiver.lifecycle.erased_ids import ErasedIds
from sealspan.receiver.lifecycle.orders import Targets

MAX_ERASED_AT_ONCE = 20_000


class Selection(msgspec.Struct, frozen=True):
    records: list[int]
    spans: list[ErasedSpan]
    already_erased: list[str]
    """A sentence for each target of which an earlier erasure has left nothing."""


def select(layout: Layout, targets: Targets, erased: ErasedIds) -> Selection:
    """A span and the records made from it hold the same values, so naming either selects both."""
    journal = JournalReader(layout.journal)
    done = journal.history.erased_records.intersection(targets.records)
    _check_erasable(journal, pending := tuple(set(targets.records) - done))
    with explained_errors(), connect_rows(layout.root) as lake:
        targets = msgspec.structs.replace(targets, records=pending, actions=_with_repeats(lake, targets.actions))
        lake.execute(
            """
            CREATE TEMP TABLE named AS
            SELECT seq, action_id, trace_id, body ->> '$.span_id' AS span_id FROM record_rows
            WHERE seq IN (SELECT unnest($records::BIGINT[]))
                OR action_id IN (SELECT unnest($actions::VARCHAR[]))
                OR trace_id IN (SELECT unnest($traces::VARCHAR[]))
                OR (len($spans::VARCHAR[]) > 0 AND list_contains($spans, body ->> '$.span_id'))
            UNION ALL
            SELECT NULL, NULL, trace_id, span_id FROM span_rows
            WHERE span_id IN (SELECT unnest($spans::VARCHAR[])) OR trace_id IN (SELECT unnest($traces::VARCHAR[]))
            """,
            {name: list(values) for name, values in msgspec.structs.asdict(targets).items()},
        )
        gone = [f"record {seq}" for seq in sorted(done)] + _absent(lake, targets, journal.history, erased)
        _check_unambiguous(lake, targets)
        ids = set(lake.execute("SELECT trace_id, span_id FROM named WHERE trace_id || span_id NOTNULL").fetchall())
        records = lake.execute(
            """
            SELECT seq FROM record_rows
            WHERE body NOTNULL AND list_contains($kinds, kind) AND (seq IN (SELECT seq FROM named)
                OR (trace_id || (body ->> '$.span_id')) IN (SELECT trace_id || span_id FROM named))
            ORDER BY seq
            """,
            {"kinds": list(ERASABLE_KINDS)},
        ).fetchall()
        if len(records) + len(ids) > MAX_ERASED_AT_ONCE:
            raise SealspanError(f"that is more than {MAX_ERASED_AT_ONCE} records and spans: erase them in parts")
        rows = _erased_rows(lake)
    without_rows = ids - {(row.trace_id, row.span_id) for row in rows}
    seqs = [seq for (seq,) in records]
    _check_erasable(journal, seqs)  # The lake is only a copy, and erased housekeeping would ruin the journal.
    spans = rows + [ErasedSpan(*pair) for pair in sorted(without_rows)]
    return Selection(seqs, spans, [f"{target} is already erased" for target in gone])


def _with_repeats(lake: Connection, actions: tuple[str, ...]) -> tuple[str, ...]:
    """A stock span of the same request has an id of its own, but is listed only as part of the action."""
    if not actions:
        return ()
    load(lake, traces_where(lake, "record_rows", *among("action_id", actions)))
    evaluate(lake, "requests")
    repeats = lake.execute("SELECT action_id, repeat_of FROM requests WHERE repeat_of NOTNULL").fetchall()
    widen(lake)
    found = set(actions)
    while more := {repeat for repeat, original in repeats if original in found} - found:
        found |= more
    return tuple(found)


def _check_erasable(journal: JournalReader, seqs: Sequence[int]) -> None:
    for seq, line in journal.lines_at(seqs):
        if (kind := parse_line(line).kind) not in ERASABLE_KINDS:
            raise SealspanError(f"record {seq} is the journal's own housekeeping ({kind}), which cannot be erased")


def _absent(lake: Connection, targets: Targets, history: History, erased: ErasedIds) -> list[str]:
    """The targets that an earlier erasure took. Any other that is absent is an error: a typo must not pass for done."""
    gone = []
    for kind, named in {"action": targets.actions, "span": targets.spans, "trace": targets.traces}.items():
        column = f"{kind}_id"
        absent = set(named) - {value for (value,) in lake.execute(f"SELECT DISTINCT {column} FROM named").fetchall()}
        unexplained = absent - {getattr(span, column, None) for span in history.erased_spans}
        if unknown := sorted(unexplained - erased.among(column, unexplained)):
            raise SealspanError(f"nothing in the store has the {kind} id {unknown[0]}: it is mistyped, or already gone")
        gone += [f"{kind} {value}" for value in sorted(absent)]
    return gone


def _check_unambiguous(lake: Connection, targets: Targets) -> None:
    for span_id in targets.spans:
        traces = lake.execute("SELECT DISTINCT trace_id FROM named WHERE span_id = ?", [span_id]).fetchall()
        if len(traces) > 1 and not {trace for (trace,) in traces} <= set(targets.traces):
            raise SealspanError(f"the span id {span_id} is in {len(traces)} traces: name its record or its trace")


def _erased_rows(lake: Connection) -> list[ErasedSpan]:
    """Each row's digest stays behind, so that the seal over its neighbours can still be checked."""
    rows = lake.sql("SELECT * FROM span_rows SEMI JOIN named USING (trace_id, span_id)").to_arrow_table()
    return [ErasedSpan(row.trace_id, row.span_id, row.flush, row.digest.hex()) for row in sealed_rows(rows)]
