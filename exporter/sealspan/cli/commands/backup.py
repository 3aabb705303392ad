from pathlib import Path

import click

from sealspan.cli.options import data_option
from sealspan.layout import existing_store


@click.command("backup")
@data_option
@click.argument("destination", type=click.Path(path_type=Path))
def command(data: Path, destination: Path) -> None:
    """Copy the store to a new directory, and verify the copy.

    The receiver may be running. The copy is a store: to restore, start the receiver on it.
    It holds the signing key, unless that is kept outside the store.
    """
    from sealspan.evidence.backup import back_up

    checkpoint = back_up(existing_store(data), destination)
    checked = "its journal verifies, and its lake is readable"
    click.echo(f"{destination} holds the store up to record {checkpoint.size - 1}: {checked}")
