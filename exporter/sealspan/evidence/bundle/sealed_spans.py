"""Reads chosen spans from one shard's lake, checks them against their seals, and gives a bundle's lines."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import IO, NamedTuple

import msgspec
import pyarrow as pa

from sealspan.errors import CheckFailedError
from sealspan.evidence.bundle.format import SpanLine
from sealspan.evidence.bundle.proof import prove
from sealspan.evidence.bundle.query import Chosen
from sealspan.evidence.shard import Shard
from sealspan.journal.housekeeping import ErasedSpan, Seal, body_of
from sealspan.journal.merkle import subtrees_of
from sealspan.journal.record import parse_line
from sealspan.journal.seal import trace_leaf
from sealspan.lake.sealed_rows import SealedRow, sealed_rows

_SPANS_AT_ONCE = 50_000
# A flush counts if either table has the trace, so that removal from one of them shows.
_FLUSH_SIZES = """
    SELECT flush, count(*) FROM (
        SELECT flush FROM span_rows WHERE {in_traces} UNION ALL SELECT flush FROM leaf_rows WHERE {in_traces})
    WHERE flush >= $first GROUP BY flush ORDER BY flush"""
_WHOLE_TRACES = "SELECT *, true AS shown FROM span_rows WHERE flush >= $first AND flush < $stop AND {in_traces}"
_CHOSEN_SPANS = f"""
    -- A second copy of a chosen span may name another run.
    SELECT s.* REPLACE (coalesce(coalesce(s.root_run_id, c.run) = c.run, false) AS shown)
    FROM ({_WHOLE_TRACES}) AS s LEFT JOIN chosen AS c USING (trace_id, span_id)"""
_LEAVES = """
    SELECT flush, trace_id, leaf FROM leaf_rows
    WHERE flush >= $first AND flush < $stop AND flush IN (SELECT unnest($flushes::BIGINT[]))
    ORDER BY flush, trace_id"""

_Rows = dict[str, list[tuple[SealedRow, bool]]]
"""By trace, each row and whether it is shown."""


class BrokenSealError(CheckFailedError):
    def __init__(self, flush: int) -> None:
        super().__init__(
            f"the lake's spans of flush {flush} do not match their seal, so no bundle was made: "
            "`sealspan verify --lake` names them, and --no-spans exports the records alone"
        )


class _Leaf(NamedTuple):
    flush: int
    trace_id: str
    hash: bytes


class SealedSpans:
    """Once `lines` is exhausted, `seals` holds the numbers of the records that they rest on."""

    def __init__(self, shard: Shard, chosen: Chosen) -> None:
        self.seals: list[int] = []
        self._shard, self._chosen, self._in_traces = shard, chosen, chosen.in_traces()
        self._seal_of = _seal_finder(shard)
        self._erased: dict[tuple[int | None, str], list[ErasedSpan]] = defaultdict(list)
        for span in shard.journal.history.erased_spans:
            self._erased[span.flush, span.trace_id].append(span)

    def lines(self, proof: IO[bytes]) -> Iterator[bytes]:
        """Give the lines of the spans, and write those of their proof."""
        for flushes in self._windows():
            bounds = {"first": flushes[0], "stop": flushes[-1] + 1}
            rows = self._rows(bounds)
            for flush, leaves in groupby(self._leaves(bounds, flushes), itemgetter(0)):
                yield from self._lines_of_flush(flush, list(leaves), rows.pop(flush, {}), proof)
            if rows:
                raise BrokenSealError(min(rows))

    def _windows(self) -> Iterator[list[int]]:
        """The flushes that have chosen traces, as many at a time as fit in memory."""
        prune, flushes, size = self._shard.journal.history.prune, list[int](), 0
        for batch in self._query(_FLUSH_SIZES, {"first": prune.first_flush if prune else 0}):
            for flush, rows in zip(*(column.to_pylist() for column in batch.columns), strict=True):
                if flushes and size + rows > _SPANS_AT_ONCE:
                    yield flushes
                    flushes, size = [], 0
                flushes.append(flush)
                size += rows
        if flushes:
            yield flushes

    def _lines_of_flush(self, flush: int, leaves: list[_Leaf], rows: _Rows, proof: IO[bytes]) -> Iterator[bytes]:
        subtree, shown = subtrees_of([leaf.hash for leaf in leaves]), []
        seq, seal = self._seal_of(flush)
        if (seal.traces, seal.root) != (len(leaves), subtree(0, len(leaves)).hex()):
            raise BrokenSealError(flush)
        for index, leaf in enumerate(leaves):
            if leaf.trace_id in self._chosen.traces:
                lines = self._lines_of_leaf(index, leaf, rows.pop(leaf.trace_id, []))
                if any(not line.withheld for line in lines):
                    shown.append(index)
                    yield from (line.encode() for line in lines)
        if rows:
            raise BrokenSealError(flush)
        if shown:
            self.seals.append(seq)
            proof.writelines(prove(shown, len(leaves), subtree))

    def _lines_of_leaf(self, index: int, leaf: _Leaf, rows: Iterable[tuple[SealedRow, bool]]) -> list[SpanLine]:
        # An erasure that is still under way has its record, and has not yet removed the row.
        erased = [bytes.fromhex(span.digest or "") for span in self._erased.get((leaf.flush, leaf.trace_id), ())]
        lines = [(digest, SpanLine(leaf.flush, index, withheld=digest.hex())) for digest in erased]
        for row, is_shown in rows:
            if row.digest in erased:
                continue
            if is_shown:
                line = SpanLine(leaf.flush, index, row.received_micros, row.salt.hex(), msgspec.Raw(row.content))
            else:
                line = SpanLine(leaf.flush, index, withheld=row.digest.hex())
            lines.append((row.digest, line))
        if trace_leaf(digest for digest, _ in lines) != leaf.hash:
            raise BrokenSealError(leaf.flush)
        return [line for _, line in sorted(lines, key=itemgetter(0))]

    def _rows(self, bounds: dict[str, int]) -> dict[int, _Rows]:
        spans = self._chosen.spans
        batches = (
            self._query(_WHOLE_TRACES, bounds) if spans is None else self._query(_CHOSEN_SPANS, bounds, chosen=spans)
        )
        rows: dict[int, _Rows] = defaultdict(lambda: defaultdict(list))
        for batch in batches:
            for row, is_shown in zip(sealed_rows(batch), batch["shown"].to_pylist(), strict=True):
                rows[row.flush][row.trace_id].append((row, is_shown))
        return rows

    def _leaves(self, bounds: dict[str, int], flushes: list[int]) -> Iterator[_Leaf]:
        for batch in self._shard.batches(_LEAVES, {**bounds, "flushes": flushes}):
            yield from map(_Leaf, *(column.to_pylist() for column in batch.columns), strict=True)

    def _query(self, sql: str, bounds: dict[str, int], **tables: pa.Table) -> Iterator[pa.RecordBatch]:
        in_traces, values = self._in_traces
        return self._shard.batches(sql.format(in_traces=in_traces), values | bounds, **tables)


def _seal_finder(shard: Shard) -> Callable[[int], tuple[int, Seal]]:
    """Seals are in the order of their flushes, so a few reads find one, with no search of every record's body."""
    seqs = shard.column("SELECT seq FROM journal_rows WHERE kind = 'seal' ORDER BY seq")

    @cache
    def seal_at(seq: int) -> Seal:
        [(_, line)] = shard.journal.lines_at([seq])
        return body_of(parse_line(line), Seal)

    def find(flush: int) -> tuple[int, Seal]:
        place = bisect_left(seqs, flush, key=lambda seq: seal_at(seq).flush)
        if place == len(seqs) or seal_at(seqs[place]).flush != flush:
            raise BrokenSealError(flush)
        return seqs[place], seal_at(seqs[place])

    return find
