"""The declared columns of each table, and how its files are written."""

from dataclasses import dataclass
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from sealspan.lake.manifest import Table
from sealspan_processors.columns import SPAN_FIELDS

ROW_GROUP_ROWS = 32_768
_BLOOM_FROM_ROWS = 1024
_TIME = pa.timestamp("us", "UTC")

_SEALING_FIELDS = pa.schema(
    {
        "received_at": _TIME,
        "flush": pa.int64(),
        "digest": pa.int64(),  # The first 8 bytes of the content digest, big-endian.
        "seed": pa.binary(),
        "salt": pa.binary(),  # Set, and the seed cleared, once another span of the trace is erased.
    }
)


@dataclass(frozen=True)
class TableFormat:
    schema: pa.Schema
    position: str
    """The column that places a row in arrival order."""
    sort_by: str | None
    repetitive: tuple[str, ...]
    """Columns with few distinct values. Trying a dictionary on the others only wastes time."""
    numeric: dict[str, str]
    searched: tuple[str, ...]
    """Ids that people look up: all but the smallest files get Bloom filters on them."""

    def writer(self, file: BinaryIO, rows: int) -> pq.ParquetWriter:
        blooms: dict[str, Any] = {
            name: {"ndv": min(max(rows, 1), ROW_GROUP_ROWS), "fpp": 0.02} for name in self.searched
        }
        return pq.ParquetWriter(
            file,
            self.schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=list(self.repetitive),
            column_encoding=self.numeric,
            write_statistics=[self.position, "received_at", *filter(None, [self.sort_by])],
            bloom_filter_options=blooms if rows >= _BLOOM_FROM_ROWS else None,
            data_page_version="1.0",
            store_schema=False,
            write_page_checksum=True,
        )


FORMATS: dict[Table, TableFormat] = {
    "spans": TableFormat(
        schema=pa.unify_schemas([SPAN_FIELDS, _SEALING_FIELDS]),
        position="flush",
        sort_by="trace_id",
        repetitive=(
            *("trace_id", "name", "kind", "status_code", "flags", "root_run_id", "service", "resource", "scope"),
            *("dropped_attributes", "dropped_events", "dropped_links", "resource_meta", "reporter", "redaction"),
            *("received_at", "flush", "seed"),
        ),
        # Spark cannot read unsigned integers in BYTE_STREAM_SPLIT.
        numeric={"start_time_unix_nano": "DELTA_BINARY_PACKED", "end_time_unix_nano": "DELTA_BINARY_PACKED"},
        searched=("span_id", "root_run_id"),
    ),
    "records": TableFormat(
        schema=pa.schema(
            {
                "seq": pa.int64(),
                "hash": pa.string(),
                "kind": pa.string(),
                "received_at": _TIME,
                "trace_id": pa.string(),
                "action_id": pa.string(),
                "root_run_id": pa.string(),
                "body": pa.string(),
            }
        ),
        position="seq",
        sort_by=None,
        repetitive=("kind", "received_at"),
        numeric={"seq": "DELTA_BINARY_PACKED"},
        searched=("trace_id", "action_id", "root_run_id"),
    ),
    # The leaves of each seal's tree, so that proving one trace reads no other.
    "leaves": TableFormat(
        schema=pa.schema(
            {
                "flush": pa.int64(),
                "received_at": _TIME,
                "trace_id": pa.string(),
                "spans": pa.int32(),
                "leaf": pa.binary(),
            }
        ),
        position="flush",
        sort_by=None,
        repetitive=("flush", "received_at", "spans"),
        numeric={},
        searched=("trace_id",),
    ),
}
