import sys
from pathlib import Path
from typing import Any

import click

from sealspan.cli.graph_options import filter_options
from sealspan.cli.options import format_option, query_data_option
from sealspan.cli.output import print_result

ROWS_IN_A_TABLE = 200
_COUNT = click.IntRange(0, 10**12)
_FOR_PEOPLE = """
    SELECT
        strftime(received_at, '%Y-%m-%d %H:%M:%S') AS received, action_id AS action, root_run_id AS run,
        run_trust AS trust, array_to_string(tool_chain, ' > ') AS tools, target, credential_ref AS credential,
        attempts AS tries, concat_ws(' ', state, http_status, 'exit ' || exit_status, refusal) AS outcome,
        approval || ' (' || approval_evidence || ')' AS approval, evidence
    FROM selected_actions"""


@click.command("actions")
@query_data_option
@filter_options
@click.option("--model-calls", is_flag=True, help="List requests to models too.")
@click.option("--limit", type=_COUNT, help=f"List at most this many. A table has {ROWS_IN_A_TABLE} by default.")
@click.option("--offset", type=_COUNT, default=0, help="Skip this many first.")
@format_option
def command(data: Path, limit: int | None, offset: int, output_format: str, **filters: Any) -> None:
    """List external actions, newest first.

    JSON and CSV have every action, and every column of the view `actions`.

    Try: sealspan actions --host '*.internal.example' --since 2h
    """
    from sealspan.lake.connection import connect_rows, explained_errors
    from sealspan.lake.graph import Filters, narrow_to_page, select_actions

    with explained_errors():
        connection, has_more = connect_rows(data), False
        if output_format == "table" and limit is None:
            has_more = narrow_to_page(connection, Filters(**filters), ROWS_IN_A_TABLE, offset)
        else:
            select_actions(connection, Filters(**filters), limit, offset)
        query = _FOR_PEOPLE if output_format == "table" else "FROM selected_actions"
        print_result(connection.execute(query), output_format)
    if has_more:
        sys.stdout.flush()
        click.echo(
            "There are older ones. See them with --limit, --offset or --until, or all with --format csv.", err=True
        )
