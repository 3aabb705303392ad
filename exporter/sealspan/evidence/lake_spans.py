"""Checks the lake's spans and leaves against the journal's seals, and says as exactly as it can what differs."""

import heapq
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from sealspan.evidence.lake_files import BEING_ERASED, Differences, LakeFiles
from sealspan.journal.housekeeping import ErasedSpan, Seal
from sealspan.journal.merkle import root_of
from sealspan.journal.seal import trace_leaf
from sealspan.lake.manifest import Table
from sealspan.lake.sealed_rows import sealed_rows

_MAX_ROWS_TO_SINGLE_OUT = 1000


class _Row(NamedTuple):
    span_id: str
    digest: bytes
    is_edited: bool
    """Its content is not what its own `digest` column says."""
    is_erased: bool = False


class _Leaf(NamedTuple):
    hash: bytes
    spans: int


def check_sealed_spans(
    files: LakeFiles, seals: Iterable[Seal], erased: Iterable[ErasedSpan], lingering: Collection[ErasedSpan]
) -> int:
    """Return how many spans were checked. Those in `lingering` are erased, but their rows may still be there."""
    gone: dict[int | None, list[ErasedSpan]] = defaultdict(list)
    for span in erased:
        gone[span.flush].append(span)
    streams = (((seal.flush, "seal", seal) for seal in seals), _by_flush(files, "spans"), _by_flush(files, "leaves"))
    count = 0
    for flush, group in groupby(heapq.merge(*streams, key=itemgetter(0)), itemgetter(0)):
        parts: dict[str, list[Any]] = defaultdict(list)
        for _, name, part in group:
            parts[name].append(part)
        rows = _rows_by_trace(parts["spans"])
        for span in gone[flush]:
            _put_back(span, rows[span.trace_id], span in lingering, files)
        count += sum(not row.is_erased for spans in rows.values() for row in spans)
        _check_flush(flush, next(iter(parts["seal"]), None), rows, _leaves(parts["leaves"], files.found), files.found)
    return count


def _by_flush(files: LakeFiles, table: Table) -> Iterator[tuple[int, str, Any]]:
    for _, rows in files.read(table):
        if rows is not None:
            flushes = rows["flush"].to_numpy()
            order = flushes.argsort(kind="stable")
            numbers, starts = np.unique(flushes[order], return_index=True)
            for flush, places in zip(numbers.tolist(), np.split(order, starts[1:]), strict=False):
                yield flush, table, rows.take(places)


def _rows_by_trace(tables: Sequence[pa.Table]) -> dict[str, list[_Row]]:
    rows: dict[str, list[_Row]] = defaultdict(list)
    for batch in (batch for table in tables for batch in table.to_batches(4096)):
        for row, prefix in zip(sealed_rows(batch), batch["digest"].to_pylist(), strict=True):
            is_edited = int.from_bytes(row.content_digest[:8], signed=True) != prefix
            rows[str(row.trace_id)].append(_Row(row.span_id, row.digest, is_edited))
    return rows


def _put_back(span: ErasedSpan, rows: list[_Row], may_linger: bool, files: LakeFiles) -> None:
    digest = bytes.fromhex(span.digest or "")
    if stored := next((row for row in rows if row.digest == digest), None):
        rows.remove(stored)
        if may_linger:
            files.unchecked[BEING_ERASED] += 1
        else:
            files.found.add("added", f"span {span.span_id} of trace {span.trace_id}, which was erased")
    rows.append(_Row(span.span_id, digest, is_edited=False, is_erased=True))


def _leaves(tables: Sequence[pa.Table], found: Differences) -> dict[str, _Leaf]:
    leaves: dict[str, _Leaf] = {}
    for table in tables:
        for trace_id, leaf, spans in zip(*(table[n].to_pylist() for n in ("trace_id", "leaf", "spans")), strict=True):
            if trace_id in leaves:
                found.add("added", f"a second leaf for trace {trace_id}")
            leaves[str(trace_id)] = _Leaf(leaf or b"", spans or 0)
    return leaves


def _check_flush(
    flush: int, seal: Seal | None, rows: dict[str, list[_Row]], stored: dict[str, _Leaf], found: Differences
) -> None:
    computed = {trace_id: _Leaf(_leaf_of(spans), len(spans)) for trace_id, spans in rows.items()}
    if not seal:
        stored, unsealed = {}, stored
        if unsealed and not rows:
            found.add("added", f"leaves of flush {flush}, which has no seal")
    elif _root(computed) == seal.root:
        if stored != computed:
            found.add("changed", f"the leaves of flush {flush}; its spans are sound")
        stored = computed
    elif _root(stored) != seal.root or not rows:
        _describe_by_seal(seal, rows, found)
        return
    for trace_id in sorted(rows.keys() | stored.keys()):
        spans, where = rows.get(trace_id, []), f"of trace {trace_id}, in flush {flush}"
        leaf = stored.get(trace_id, _Leaf(b"", 0))
        if trace_id not in computed or computed[trace_id].hash != leaf.hash or any(row.is_edited for row in spans):
            _name_rows(spans, leaf, where, found)


def _describe_by_seal(seal: Seal, rows: dict[str, list[_Row]], found: Differences) -> None:
    """With no sound leaves to go by, only the seal's count shows what is missing."""
    where, surplus = f"of flush {seal.flush}", sum(map(len, rows.values())) - seal.spans
    if surplus < 0 and all(row.is_erased for spans in rows.values() for row in spans):
        what = f"the {-surplus} spans {where} that were not erased" if rows else f"all {seal.spans} spans {where}"
        found.add("removed", what, count=-surplus)
        return
    found.add("changed", f"both the spans and the leaves {where}, so not every row can be named")
    for trace_id, spans in sorted(rows.items()):
        for row in (row for row in spans if row.is_edited):
            found.add("changed", f"span {row.span_id} of trace {trace_id}, in flush {seal.flush}")
    _count_surplus(surplus, where, found)


def _count_surplus(surplus: int, where: str, found: Differences) -> None:
    if surplus:
        found.add("added" if surplus > 0 else "removed", f"{abs(surplus)} of the spans {where}", count=abs(surplus))


def _name_rows(rows: list[_Row], leaf: _Leaf, where: str, found: Differences) -> None:
    """A leaf is one hash over a trace's rows, so the row at fault has to be inferred."""
    surplus, edited = len(rows) - leaf.spans, [row for row in rows if row.is_edited]
    if surplus > 0 and (added := _added_rows(rows, leaf)):
        for row in added:
            found.add("added", f"span {row.span_id} {where}")
        return
    for row in edited:
        found.add("changed", f"span {row.span_id} {where}")
    _count_surplus(surplus, where, found)
    if not surplus and not edited:
        found.add("changed", f"span {rows[0].span_id} {where}" if len(rows) == 1 else f"one or more spans {where}")


def _added_rows(rows: list[_Row], leaf: _Leaf) -> list[_Row]:
    if not leaf.spans:
        return rows
    if _leaf_of(row for row in rows if not row.is_edited) == leaf.hash:
        return [row for row in rows if row.is_edited]
    for place in range(len(rows) if len(rows) <= _MAX_ROWS_TO_SINGLE_OUT else 0):
        if _leaf_of(rows[:place] + rows[place + 1 :]) == leaf.hash:
            return [rows[place]]
    return []


def _leaf_of(rows: Iterable[_Row]) -> bytes:
    return trace_leaf(row.digest for row in rows)


def _root(leaves: dict[str, _Leaf]) -> str:
    return root_of([leaves[trace_id].hash for trace_id in sorted(leaves)]).hex()
