"""In-memory DuckDB connections over a lake."""

import os
import re
import tempfile
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import duckdb

from sealspan.errors import SealspanError
from sealspan.lake.manifest import TABLES, LakeFile, how_to_repair, pinned
from sealspan.lake.sql import read_files, source_view, view_definitions, with_dependencies
from sealspan.layout import Layout
from sealspan.shards import is_remote, shards_in

Connection = duckdb.DuckDBPyConnection

_LAKE_FILE = re.compile(r"/lake/(\w+/date=[\d-]+/[\w-]+\.parquet)")
_open: weakref.WeakSet[Connection] = weakref.WeakSet()


def connect(data: str | os.PathLike[str]) -> Connection:
    """Open a store for querying, live or not. The connection sees the lake as it is now; connect again to catch up."""
    connection = connect_rows(data)
    create_views(connection)
    return connection


def connect_rows(data: str | os.PathLike[str], keep: Callable[[LakeFile], bool] = lambda file: True) -> Connection:
    """A connection with only the stored rows (`span_rows`, `record_rows`, `leaf_rows`) of the files kept."""
    connection, pin = open_database(), ExitStack()
    weakref.finalize(connection, pin.close)
    if is_remote(data) or shards_in(Path(data).expanduser()):
        from sealspan.lake.fleet.rows import attach_fleet

        attach_fleet(connection, pin, data, keep)
        return connection
    lake = Layout(Path(data).expanduser().absolute()).lake
    manifest = pin.enter_context(pinned(lake))
    kept = list(filter(keep, manifest.files))
    for table in TABLES:
        connection.execute(source_view(table, read_files(lake, table, kept)))
    return connection


def open_database() -> Connection:
    # A query that outgrows memory spills to a private directory, not to the current one.
    spill = tempfile.TemporaryDirectory(prefix="sealspan-")
    connection = duckdb.connect(config={"autoinstall_known_extensions": False, "temp_directory": spill.name})
    weakref.finalize(connection, spill.cleanup)
    _open.add(connection)
    connection.execute(
        "SET GLOBAL TimeZone = 'UTC'; SET enable_progress_bar = false; SET parquet_metadata_cache = true"
    )
    return connection


def interrupt_all() -> None:
    for connection in list(_open):
        with suppress(duckdb.ConnectionException):  # It has been closed.
            connection.interrupt()


def create_views(connection: Connection, names: Iterable[str] | None = None) -> None:
    definitions = view_definitions()
    for name in definitions if names is None else with_dependencies(names):
        connection.execute(definitions[name])


@contextmanager
def explained_errors() -> Iterator[None]:
    """Turn DuckDB's errors into ours, for commands to print."""
    try:
        yield
    except duckdb.Error as error:
        if isinstance(error, duckdb.IOException | duckdb.InvalidInputException) and (
            file := _LAKE_FILE.search(str(error))
        ):
            cause = str(error).partition("\n")[0]
            raise SealspanError(f"{cause}\nIf that file is missing or damaged, {how_to_repair(file[1])}") from None
        raise SealspanError(str(error)) from None
