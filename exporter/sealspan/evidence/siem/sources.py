"""Which records a query gives as rows."""

import sys
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from sealspan.evidence.bundle.export import plan_export
from sealspan.evidence.bundle.parts import range_of
from sealspan.evidence.bundle.query import Query
from sealspan.evidence.shard import existing_stores, open_shard
from sealspan.journal.chain import check_next
from sealspan.journal.reader import JournalReader
from sealspan.journal.record import Record
from sealspan.lake.connection import explained_errors


def ranges_of(data: Path, query: Query) -> dict[Path, range]:
    """By journal. A range with no `until` is open to records that are yet to come."""
    ranges = {}
    for store in existing_stores(data):
        first, stop = 0, sys.maxsize
        if query.since or query.until:
            with explained_errors():
                whole = range_of(open_shard(store), query)
            first, stop = whole.first, whole.stop if query.until else stop
        ranges[store.journal] = range(first, stop)
    return ranges


def selected_records(data: Path, query: Query) -> tuple[dict[str, Iterator[Record]], Sequence[str]]:
    """The records by origin, and any warnings."""
    with explained_errors():
        plan = plan_export(data, query, with_spans=False)
    return {part.shard.origin: _records(part.shard.journal, part.records) for part in plan.parts}, plan.notes


def _records(journal: JournalReader, seqs: Collection[int]) -> Iterator[Record]:
    return (check_next(line, seq, None) for seq, line in journal.lines_at(seqs))
