import sys
from pathlib import Path
from typing import Any

import click

from sealspan.cli.graph_options import filter_options
from sealspan.cli.options import format_option, query_data_option
from sealspan.cli.output import print_result
from sealspan.errors import CheckFailedError

KINDS = (
    *("no_outcome", "retry_after_timeout", "hidden_failure", "unverified_context", "broken_path"),
    *("approval_missing", "approval_denied", "approval_revoked", "approval_mismatch"),
    *("conflicting_copies", "conflicting_action_id"),
    *("missing_parent", "dropped_attributes", "incomplete_record", "undeclared_attempts", "opaque_client"),
)
_FOR_PEOPLE = """
    SELECT
        strftime(received_at, '%Y-%m-%d %H:%M:%S') AS received, severity, kind, coalesce(action_id, span_id) AS id,
        detail || if(occurrences > 1, ' (' || occurrences || ' actions)', '') AS detail
    FROM selected_findings"""


@click.command("findings")
@query_data_option
@filter_options
@click.option(
    "--kind", "kinds", type=click.Choice(KINDS), multiple=True, metavar="KIND", help="Only this kind. May be repeated."
)
@click.option("--fail", is_flag=True, help="Exit 1 if there is a warning, or a note of a kind that --kind names.")
@format_option
def command(data: Path, kinds: tuple[str, ...], fail: bool, output_format: str, **filters: Any) -> None:
    """List what deserves a look: warnings of what happened, then notes on what cannot be seen.

    Try: sealspan findings --since 1h --fail
    """
    from sealspan.lake.connection import connect_rows, explained_errors
    from sealspan.lake.graph import Filters, select_findings

    with explained_errors():
        connection = connect_rows(data)
        select_findings(connection, Filters(**filters), kinds)
        query = _FOR_PEOPLE if output_format == "table" else "FROM selected_findings"
        listed = print_result(connection.execute(query), output_format)
        [(warnings,)] = connection.execute(
            "SELECT count(*) FROM selected_findings WHERE severity = 'warning'"
        ).fetchall()
    if fail and (count := listed if kinds else warnings):
        sys.stdout.flush()  # In a log, the verdict belongs after the list.
        raise CheckFailedError(f"{count} {'finding needs' if count == 1 else 'findings need'} a look")
