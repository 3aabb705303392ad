from pathlib import Path
from typing import TYPE_CHECKING

import click

from sealspan.cli.options import query_data_option
from sealspan.text import json_printable

if TYPE_CHECKING:
    from sealspan.lake.graph.subjects import Kind


@click.command("why")
@query_data_option
@click.argument("identifier", metavar="ID")
@click.option(
    "--kind",
    type=click.Choice(["action", "span", "trace", "run"]),
    help="What ID names, if it could be several things.",
)
@click.option("--format", "output_format", type=click.Choice(["tree", "json"]), default="tree", show_default=True)
def command(data: Path, identifier: str, kind: Kind | None, output_format: str) -> None:
    """Show the path from a run to its actions: what was asked, what was sent, who approved, and what came of it.

    ID names an action, a span, a trace or a run. Its first few characters will do, if nothing else starts with them.
    """
    import msgspec

    from sealspan.cli.why_tree import draw
    from sealspan.lake.connection import connect_rows, explained_errors
    from sealspan.lake.graph import explain, resolve

    with explained_errors():
        connection = connect_rows(data)
        explanation = explain(connection, resolve(connection, identifier, kind))
    if output_format == "json":
        click.echo(json_printable(msgspec.json.encode(explanation).decode()))
    else:
        click.echo("\n".join(draw(explanation)))
