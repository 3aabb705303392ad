"""Turns a query into a bundle. It needs no signing key, takes no lock, and is safe beside a live writer."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from sealspan import durable
from sealspan.errors import CheckFailedError, SealspanError
from sealspan.evidence.bundle.archive import OversizeError
from sealspan.evidence.bundle.parts import Part, range_part, selected_parts
from sealspan.evidence.bundle.query import Chosen, Query, choose_spans
from sealspan.evidence.bundle.verify import verify_bundle
from sealspan.evidence.bundle.write import Plan, write_bundle
from sealspan.evidence.report.excerpt import Excerpt
from sealspan.evidence.report.page import write_report
from sealspan.evidence.shard import Shard, existing_stores, open_shard
from sealspan.evidence.trust import Trust
from sealspan.evidence.verdict import Verdict
from sealspan.journal.checkpoint import Checkpoint
from sealspan.journal.files import JournalFiles
from sealspan.lake.connection import Connection, connect_rows, explained_errors
from sealspan.lake.graph import Subject, UnknownIdError, resolve
from sealspan.lake.lag import wait_for_lake

_KEY_SOURCE = "the exporting store itself, so a wholly replaced store would pass"


@dataclass(frozen=True)
class Exported:
    verdict: Verdict
    warnings: Sequence[str]


def export_bundle(
    data: Path,
    query: Query,
    path: Path,
    *,
    with_spans: bool = True,
    checkpoints: Sequence[Checkpoint] = (),
    report: Path | None = None,
) -> Exported:
    """The file appears only once it has verified. Ids in the query may be prefixes."""
    journals = [JournalFiles(store.journal) for store in existing_stores(data)]
    while True:
        marks = [journal.lifecycle_marks() for journal in journals]
        try:
            with explained_errors():
                plan = plan_export(data, query, with_spans=with_spans, checkpoints=checkpoints)
                try:
                    return _write_and_verify(plan, path, report, compress=True)
                except OversizeError:  # Spans so repetitive that a verifier would take the zip for a bomb.
                    return _write_and_verify(plan, path, report, compress=False)
        except SealspanError, OSError:
            if marks == [journal.lifecycle_marks() for journal in journals]:
                raise  # Otherwise pruning or erasure took effect half way through.


def plan_export(data: Path, query: Query, *, with_spans: bool = True, checkpoints: Sequence[Checkpoint] = ()) -> Plan:
    stores = existing_stores(data)
    notes = [note for store in stores if (note := wait_for_lake(store))]
    shards = [open_shard(store) for store in stores]
    if foreign := {each.origin for each in checkpoints} - {shard.origin for shard in shards}:
        raise SealspanError(f"the checkpoint is of another journal, {min(foreign)!r}")
    lake = shards[0].rows.cursor() if len(shards) == 1 else connect_rows(data)
    try:
        query = replace(query, subjects=tuple(_resolved(lake, each, shards) for each in query.subjects))
    except UnknownIdError as error:
        raise UnknownIdError("; ".join([str(error), *notes])) from None

    spans = choose_spans(lake, query) if with_spans or not query.is_range else Chosen(())
    lake.close()
    named = {subject.id for subject in query.subjects if subject.kind in ("run", "trace")}
    erased = {trace_id for shard in shards for trace_id, _ in shard.journal.history.erased_ids}
    traces = frozenset(erased & named.union(spans.traces))
    if query.is_range:
        parts = [range_part(shard, query) for shard in shards]
    else:
        parts = [part for part in selected_parts(shards, spans) if _has_something(part, spans, traces)]
    if not parts:
        raise SealspanError("; ".join([f"there is nothing to export for {query}", *notes]))
    selection = str(query) + ("" if with_spans else ", without spans")
    return Plan(selection, notes, parts, spans if with_spans else Chosen(()), traces, checkpoints)


def _resolved(lake: Connection, subject: Subject, shards: Sequence[Shard]) -> Subject:
    try:
        return resolve(lake, subject.id, subject.kind)
    except UnknownIdError:
        # Of a trace that was wholly erased there is still something to prove: that it was, by whom, and why.
        erased = (trace_id for shard in shards for trace_id, _ in shard.journal.history.erased_ids)
        if subject.kind in ("run", "trace") and subject.id in erased:
            return subject
        raise


def _has_something(part: Part, spans: Chosen, erased_traces: frozenset[str]) -> bool:
    if part.records or any(trace_id in erased_traces for trace_id, _ in part.shard.journal.history.erased_ids):
        return True
    in_traces, values = spans.in_traces()
    return bool(part.shard.column(f"SELECT 1 FROM span_rows WHERE {in_traces} LIMIT 1", values))


def _write_and_verify(plan: Plan, path: Path, report: Path | None, *, compress: bool) -> Exported:
    keys = tuple(part.shard.journal.history.keys[0][1] for part in plan.parts)
    excerpt = Excerpt() if report else None
    unverified = durable.unused_name_beside(path.resolve())
    with durable.replacing(path.resolve(), private=True, temporary=unverified) as file:
        write_bundle(file, plan, compress=compress)
        file.flush()
        verdict = verify_bundle(unverified, Trust(keys, _KEY_SOURCE), excerpt)
        if verdict.failure:
            raise CheckFailedError(
                f"the evidence does not verify, so no bundle was made: {verdict.failure}. Run `sealspan verify --lake`"
            )
    if report and excerpt:
        write_report(excerpt, verdict, path, report)
    return Exported(verdict, plan.notes)
