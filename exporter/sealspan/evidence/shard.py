"""One journal with its lake, as an exporter reads them."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import pyarrow as pa

from sealspan.evidence.outside import Attestation, gather
from sealspan.journal.reader import JournalReader
from sealspan.lake.connection import Connection, connect_rows
from sealspan.lake.manifest import read_manifest
from sealspan.lake.tables import record_tables
from sealspan.layout import Layout, existing_store
from sealspan.shards import stores_in

_BATCH_ROWS = 2048


@dataclass(frozen=True)
class Shard:
    journal: JournalReader
    rows: Connection
    """Has `span_rows`, `leaf_rows`, and `journal_rows`, which is `record_rows` up to the journal's checkpoint."""
    attestations: Callable[[int], list[Attestation]]
    """What outsiders have signed that covers a given record."""

    @property
    def origin(self) -> str:
        return self.journal.checkpoint.origin

    def batches(self, sql: str, values: Mapping[str, Any] | None = None, **tables: pa.Table) -> Iterator[pa.Table]:
        """Stream a query, in which `tables` go by their names. Several can be open at once."""
        with self.rows.cursor() as cursor:
            for name, table in tables.items():
                cursor.register(name, table)
            yield from cursor.sql(sql, params=values).to_arrow_reader(_BATCH_ROWS)

    def column(self, sql: str, values: Mapping[str, Any] | None = None, **tables: pa.Table) -> list[Any]:
        return [cell for batch in self.batches(sql, values, **tables) for cell in batch.column(0).to_pylist()]


def existing_stores(data: Path) -> list[Layout]:
    return [existing_store(store.root) for store in stores_in(data)]


def open_shard(layout: Layout) -> Shard:
    # The lake comes first, so that the journal holds the seal of every span in it.
    copied = read_manifest(layout.lake).records
    rows = connect_rows(layout.root)
    journal = JournalReader(layout.journal)
    rows.execute("CREATE TABLE newest_records AS FROM record_rows LIMIT 0")
    for newest in record_tables(journal.records(copied)):
        rows.from_arrow(newest).query("newest", "INSERT INTO newest_records BY NAME FROM newest")
    rows.execute(f"CREATE VIEW journal_rows AS FROM record_rows WHERE seq < {copied:d} UNION ALL FROM newest_records")
    return Shard(journal, rows, partial(gather, layout, journal.checkpoint))
