from pathlib import Path

import click

from sealspan.cli.options import data_option
from sealspan.layout import existing_store


@click.command("checkpoint")
@data_option
def command(data: Path) -> None:
    """Print the newest signed checkpoint.

    Keep it somewhere else: `verify --checkpoint` then shows truncation or a rewritten history.
    """
    from sealspan.journal.files import JournalFiles

    click.echo(str(JournalFiles(existing_store(data).journal).durable_checkpoint()).encode(), nl=False)
