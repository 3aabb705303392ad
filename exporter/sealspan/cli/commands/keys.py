from pathlib import Path

import click

from sealspan.cli.options import config_option, data_option
from sealspan.layout import existing_store


@click.group("keys")
def command() -> None:
    """Show or rotate the journal's signing key."""


@command.command()
@data_option
@config_option
@click.option("--current", is_flag=True, help="The key that signs now, which is the one that witnesses need.")
def public(data: Path, config_file: Path | None, current: bool) -> None:
    """Print the verifier key, for `verify --key`.

    This is the journal's first key, which verifies its whole history, rotations included.
    """
    from sealspan.journal.reader import JournalReader

    click.echo(JournalReader(existing_store(data).journal).history.keys[-1 if current else 0][1])


@command.command()
@data_option
@config_option
def rotate(data: Path, config_file: Path | None) -> None:
    """Replace the signing key, in a record signed by the old key and the new.

    The receiver may be running. Verifiers keep the key that they have.
    """
    from sealspan.config import load_config
    from sealspan.receiver.lifecycle.inbox import submit
    from sealspan.receiver.lifecycle.orders import RotateKey

    config = load_config(config_file)
    click.echo(submit(existing_store(data), config, RotateKey()))
    if config.journal.key_file:
        click.echo(
            "Back up the store and the new key now: earlier backups can be written only with the old one.", err=True
        )
