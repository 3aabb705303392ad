"""The SQL that defines the views. The files in views/ run in the order of their names."""

import glob
import re
from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from pathlib import Path

from sealspan.lake.manifest import TABLES, LakeFile, Table, empty_file

SOURCES: dict[Table, str] = {"spans": "span_rows", "records": "record_rows", "leaves": "leaf_rows"}
"""For each table, the name under which the views expect its stored rows."""

_REFERENCE = re.compile(r"(?:FROM|JOIN) (\w+)|(\w+)\(")
_CATALOG_WORDS = ("show", "pragma", "information_schema", "duckdb_", "pg_", "sqlite_", "query", "export")


@cache
def view_definitions() -> dict[str, str]:
    """The text of each file, by its name without number or suffix."""
    scripts = sorted((files("sealspan.lake") / "views").iterdir(), key=lambda script: script.name)
    return {
        script.name.removesuffix(".sql").partition("_")[2]: script.read_text(encoding="utf-8")
        for script in scripts
        if script.name.endswith(".sql")
    }


def with_dependencies(names: Iterable[str]) -> list[str]:
    """These views and all the views and macros that they use, in an order in which they can be created."""
    definitions, needed = view_definitions(), set(names)
    for name in reversed(definitions):
        if name in needed:
            needed.update(read or called for read, called in _REFERENCE.findall(definitions[name]))
    return [name for name in definitions if name in needed]


def views_for(query: str) -> list[str]:
    """The views that a user's query may need. Binding the others would only cost time."""
    words = set(re.findall(r"\w+", query.lower()))
    reads_catalog = any(word.startswith(_CATALOG_WORDS) for word in words)
    return with_dependencies(view_definitions() if reads_catalog else words)


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def read_files(lake: Path, table: Table, listed: Iterable[LakeFile]) -> str:
    """The paths are spelled out, as a variable would be unknown to a connection's cursors."""
    own = [file for file in listed if file.table == table]
    paths = (literal(glob.escape(str(lake / name))) for name in (empty_file(table), *(file.path for file in own)))
    return _read_parquet(f"[{', '.join(paths)}]", str(sum(file.rows for file in own)))


def _read_parquet(paths: str, rows: str) -> str:
    # DuckDB would size a table by its first file, which is empty, and so hold the wrong side of each join in memory.
    return f"read_parquet({paths}, hive_partitioning = false, explicit_cardinality = {rows})"


def source_view(table: Table, reading: str) -> str:
    return f"CREATE OR REPLACE VIEW {SOURCES[table]} AS\n    SELECT *, NULL::VARCHAR AS shard FROM {reading};\n"


def standalone_script() -> str:
    """Everything that the stock DuckDB needs, started in the lake's directory."""
    parts = [
        "-- In this directory, run: duckdb -init views.sql\n"
        "-- The views show the lake as it was when this file was read. To catch up: .read views.sql\n"
        "SET TimeZone = 'UTC';\n"
        "SET VARIABLE lake_files = (\n"
        """    SELECT from_json(content::JSON -> 'files',\n"""
        """        '[{"table": "VARCHAR", "path": "VARCHAR", "rows": "BIGINT"}]')\n"""
        "    FROM read_text('manifest.json'));\n"
    ]
    for table in TABLES:
        own = f"""FOR file IN getvariable('lake_files') IF file."table" = '{table}'"""
        parts.append(
            f"SET VARIABLE {table}_files = ['{empty_file(table)}']\n    || [file.path {own}];\n"
            f"SET VARIABLE {table}_rows = list_sum([0] || [file.rows {own}]);\n"
            + source_view(table, _read_parquet(f"getvariable('{table}_files')", f"getvariable('{table}_rows')"))
        )
    return "\n".join([*parts, *view_definitions().values()])
