"""The stored rows of all shards as one set, in which a span or record resent to another shard appears once."""

import glob
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

import duckdb

from sealspan.errors import SealspanError
from sealspan.journal.files import JournalFiles
from sealspan.lake.manifest import TABLES, LakeFile, Table, empty_file, pinned
from sealspan.lake.sql import SOURCES
from sealspan.shards import is_remote, shards_in
from sealspan_processors.span import Span

# Each shard digests redacted values under its own key, so copies are compared without those digests.
_KEYED_DIGESTS = r"(\[REDACTED:[\w-]+:)[0-9a-f]{16}| #[0-9a-f]{8}"

_FIND_RESENT = """
    CREATE TABLE fleet.resent_{table} AS
    WITH sent AS NOT MATERIALIZED (
        SELECT *, hash({identity}) AS identity FROM fleet.{table} WHERE {sent}
    ), in_several_shards AS (
        SELECT identity FROM sent GROUP BY identity HAVING min(shard) <> max(shard)
    )
    SELECT {key} FROM sent SEMI JOIN in_several_shards USING (identity)
    QUALIFY shard <> first_value(shard) OVER (
        PARTITION BY regexp_replace({content}, '{digests}', '\\1', 'g') ORDER BY received_at, shard)
"""
_RESENDABLE: dict[Table, dict[str, str]] = {
    "spans": {
        "sent": "true",
        "identity": "trace_id, span_id",
        "content": f"json_array({', '.join(Span.__struct_fields__)})::VARCHAR",
        "key": "shard, digest, span_id",
    },
    "records": {
        "sent": "kind IN ('action', 'approval') AND trace_id IS NOT NULL",
        "identity": "trace_id, action_id",
        "content": "kind || body",
        "key": "shard, seq",
    },
}


def attach_fleet(
    connection: duckdb.DuckDBPyConnection,
    lifetime: ExitStack,
    location: str | os.PathLike[str],
    keep: Callable[[LakeFile], bool],
) -> None:
    """Create `span_rows`, `record_rows` and `leaf_rows`, each with the shard's origin in a column `shard`."""
    files: dict[Table, dict[str, list[Path]]] = {table: {} for table in TABLES}
    for store in shards_in(_on_disk(location, lifetime)):
        origin = JournalFiles(store.journal).checkpoint().origin
        if origin in files["spans"]:
            raise SealspanError(f"two shards in {location} have the origin {origin}")
        manifest = lifetime.enter_context(pinned(store.lake))
        for table in TABLES:
            names = [empty_file(table), *(file.path for file in manifest.of(table) if keep(file))]
            files[table][origin] = [store.lake / name for name in names]
    connection.execute("CREATE SCHEMA fleet")
    for table in TABLES:
        connection.execute(f"CREATE VIEW fleet.{table} AS {_all_rows(files[table])}")
        connection.execute(f"CREATE VIEW {SOURCES[table]} AS FROM fleet.{table} {_without_resent(connection, table)}")


def _on_disk(location: str | os.PathLike[str], lifetime: ExitStack) -> Path:
    if not is_remote(location):
        return Path(location).expanduser().absolute()
    from sealspan.lake.fleet.mirror import mirrored  # Only this needs the `fleet` extra.

    mirror = lifetime.enter_context(mirrored(os.fspath(location), with_journals=False))
    mirror.check_complete()
    return mirror.root


def _all_rows(files: Mapping[str, Sequence[Path]]) -> str:
    return " UNION ALL ".join(
        f"SELECT *, {_literal(origin)} AS shard FROM read_parquet("
        f"[{', '.join(_literal(glob.escape(str(path))) for path in paths)}], hive_partitioning = false)"
        for origin, paths in files.items()
    )


def _without_resent(connection: duckdb.DuckDBPyConnection, table: Table) -> str:
    """The later copies are listed once, up front: a window in the view would keep filters from reaching the files."""
    if not (columns := _RESENDABLE.get(table)):
        return ""
    found = connection.execute(_FIND_RESENT.format(table=table, digests=_KEYED_DIGESTS, **columns)).fetchall()
    return f"ANTI JOIN fleet.resent_{table} USING ({columns['key']})" if found[0][0] else ""


def _literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"
