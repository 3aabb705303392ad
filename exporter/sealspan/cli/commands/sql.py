import io
import sys
from contextlib import nullcontext
from pathlib import Path

import click

from sealspan.cli.options import NEW_FILE, query_data_option
from sealspan.cli.output import print_result

_FORMAT_OF_SUFFIX = {".json": "json", ".csv": "csv", ".parquet": "parquet", ".txt": "table", "": "table"}


# A query may begin with a comment, which looks like an option.
@click.command("sql", context_settings={"ignore_unknown_options": True})
@query_data_option
@click.argument("query")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["table", "json", "csv", "parquet"]),
    help="By default that of the output file's suffix, or with none a table.",
)
@click.option("-o", "--output", type=NEW_FILE, help="Write to this file.")
def command(data: Path, query: str, output_format: str | None, output: Path | None) -> None:
    """Query the store with DuckDB's SQL.

    The views are spans, records, attempts, actions, edges and findings. QUERY `-` reads standard input.

    Try: sealspan sql "select host, count(*) from actions group by all"
    """
    from sealspan import durable
    from sealspan.lake.connection import connect_rows, create_views, explained_errors
    from sealspan.lake.sql import views_for

    output = None if str(output) == "-" else output
    suffix = output.suffix.lower() if output else ""
    if not (output_format := output_format or _FORMAT_OF_SUFFIX.get(suffix)):
        raise click.UsageError(f"sql writes no {suffix} files: name a .json, .csv or .parquet file, or give --format")
    if output_format == "parquet" and not output and sys.stdout.isatty():
        raise click.UsageError("Parquet is binary: name a file with -o, or redirect the output")
    query = sys.stdin.buffer.read().decode("utf-8-sig", errors="replace") if query == "-" else query
    with explained_errors():
        connection = connect_rows(data)
        create_views(connection, views_for(query))
        if not connection.extract_statements(query):
            raise click.UsageError("the query is empty")
        with durable.output_file(output) if output else nullcontext(sys.stdout.buffer) as file:
            if output_format == "parquet":
                import pyarrow.parquet

                if (result := connection.sql(query)) is None:
                    raise click.UsageError("the query gives no rows to write as Parquet")
                batches: pyarrow.RecordBatchReader = result.to_arrow_reader()
                with pyarrow.parquet.ParquetWriter(file, batches.schema, compression="zstd") as writer:
                    for batch in batches:
                        writer.write_batch(batch)
            else:
                text = io.TextIOWrapper(file, encoding="utf-8", newline="")
                try:
                    print_result(connection.execute(query), output_format, text)
                finally:
                    text.detach()
