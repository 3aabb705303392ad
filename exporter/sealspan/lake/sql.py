"""The SQL that defines the views. The files in views/ run in the order of their names."""

from importlib.resources import files

from sealspan.lake.manifest import TABLES, Table, empty_file

SOURCES: dict[Table, str] = {"spans": "span_rows", "records": "record_rows", "leaves": "leaf_rows"}
"""For each table, the name under which the views expect its stored rows."""


def view_definitions() -> dict[str, str]:
    """The text of each file, by its name without number or suffix."""
    scripts = sorted((files("sealspan.lake") / "views").iterdir(), key=lambda script: script.name)
    return {
        script.name.removesuffix(".sql").partition("_")[2]: script.read_text(encoding="utf-8")
        for script in scripts
        if script.name.endswith(".sql")
    }


def source_view(table: Table, file_list: str) -> str:
    return (
        f"CREATE OR REPLACE VIEW {SOURCES[table]} AS\n    FROM read_parquet({file_list}, hive_partitioning = false);\n"
    )


def standalone_script() -> str:
    """Everything that the stock DuckDB needs, started in the lake's directory."""
    parts = [
        "-- In this directory, run: duckdb -init views.sql\n"
        "-- The views show the lake as it was when this file was read. To catch up: .read views.sql\n"
        "SET TimeZone = 'UTC';\n"
        "SET VARIABLE lake_files = (\n"
        """    SELECT from_json(content::JSON -> 'files', '[{"table": "VARCHAR", "path": "VARCHAR"}]')\n"""
        "    FROM read_text('manifest.json'));\n"
    ]
    for table in TABLES:
        parts.append(
            f"SET VARIABLE {table}_files = ['{empty_file(table)}']\n"
            f"""    || [file.path FOR file IN getvariable('lake_files') IF file."table" = '{table}'];\n"""
            + source_view(table, f"getvariable('{table}_files')")
        )
    return "\n".join([*parts, *view_definitions().values()])
