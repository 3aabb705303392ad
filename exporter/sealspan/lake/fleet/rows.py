"""The stored rows of all shards as one set, in which a span or record resent to another shard appears once."""

import os
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import duckdb

from sealspan.errors import SealspanError
from sealspan.journal.files import JournalFiles
from sealspan.lake.manifest import TABLES, LakeFile, Table, pinned
from sealspan.lake.sql import SOURCES, literal, read_files
from sealspan.shards import is_remote, shards_in
from sealspan_processors.span import Span

# Each shard digests redacted values under its own key, so copies are compared without those digests.
_KEYED_DIGESTS = r"(\[REDACTED:[\w-]+:)[0-9a-f]{16}| #[0-9a-f]{8}"


class _Shard(NamedTuple):
    lake: Path
    files: Sequence[LakeFile]


class _Columns(NamedTuple):
    position: str
    """What the manifest gives the range of, for each file."""
    id: str
    content: str
    key: str
    """With the shard, this names one copy."""


_RESENDABLE: dict[Table, _Columns] = {
    "spans": _Columns("flush", "span_id", f"json_array({', '.join(Span.__struct_fields__)})::TEXT", "digest, span_id"),
    # Housekeeping has no trace id, so each shard keeps its own.
    "records": _Columns("seq", "action_id", "kind || body", "seq"),
}


def attach_fleet(
    connection: duckdb.DuckDBPyConnection,
    lifetime: ExitStack,
    location: str | os.PathLike[str],
    keep: Callable[[LakeFile], bool],
) -> None:
    """Create `span_rows`, `record_rows` and `leaf_rows`, each with the shard's origin in a column `shard`."""
    shards: dict[str, _Shard] = {}
    for store in shards_in(_on_disk(location, lifetime)):
        origin = JournalFiles(store.journal).checkpoint().origin
        if origin in shards:
            raise SealspanError(f"two shards in {location} have the origin {origin}")
        shards[origin] = _Shard(store.lake, list(filter(keep, lifetime.enter_context(pinned(store.lake)).files)))
    connection.execute("CREATE SCHEMA fleet")
    for table in TABLES:
        connection.execute(f"CREATE VIEW fleet.{table} AS {_rows_of(shards, table)}")
        rows = f"FROM fleet.{table}"
        if table in _RESENDABLE and _list_resent(connection, shards, table):
            rows += f" ANTI JOIN fleet.resent_{table} USING (shard, {_RESENDABLE[table].key})"
        connection.execute(f"CREATE VIEW {SOURCES[table]} AS {rows}")


def _on_disk(location: str | os.PathLike[str], lifetime: ExitStack) -> Path:
    if not is_remote(location):
        return Path(location).expanduser().absolute()
    from sealspan.lake.fleet.mirror import mirrored  # Only this needs the `fleet` extra.

    mirror = lifetime.enter_context(mirrored(os.fspath(location), with_journals=False))
    mirror.check_complete()
    return mirror.root


def _rows_of(shards: Mapping[str, _Shard], table: Table) -> str:
    return " UNION ALL ".join(
        f"SELECT *, {literal(origin)} AS shard FROM {read_files(shard.lake, table, shard.files)}"
        for origin, shard in shards.items()
    )


def _list_resent(connection: duckdb.DuckDBPyConnection, shards: Mapping[str, _Shard], table: Table) -> bool:
    """Make a table of the later copies, if there can be any: a window in the view would keep filters from the files."""
    columns = _RESENDABLE[table]
    connection.execute(f"""
        CREATE TABLE fleet.suspect_{table} AS
        SELECT shard, {columns.position} AS place, trace_id FROM fleet.{table}
        WHERE trace_id IN (SELECT trace_id FROM fleet.{table} GROUP BY ALL HAVING min(shard) <> max(shard))
        QUALIFY count(DISTINCT shard) OVER (PARTITION BY trace_id, {columns.id}) > 1""")
    places = connection.execute(
        f"SELECT shard, list_sort(list(DISTINCT place)) FROM fleet.suspect_{table} GROUP BY ALL"
    )
    if not (narrowed := {origin: _holding(shards[origin], found) for origin, found in places.fetchall()}):
        return False
    connection.execute(f"""
        CREATE TABLE fleet.resent_{table} AS
        SELECT shard, {columns.key} FROM ({_rows_of(narrowed, table)})
        WHERE trace_id IN (SELECT trace_id FROM fleet.suspect_{table})
        QUALIFY shard <> first_value(shard) OVER (
            PARTITION BY regexp_replace({columns.content}, '{_KEYED_DIGESTS}', '\\1', 'g')
            ORDER BY received_at, shard)""")
    return True


def _holding(shard: _Shard, places: Sequence[int]) -> _Shard:
    files = [file for file in shard.files if bisect_left(places, file.first) < bisect_left(places, file.last + 1)]
    return _Shard(shard.lake, files)
