from pathlib import Path

import click

from sealspan.cli.options import config_option, data_option
from sealspan.layout import existing_store


@click.command("rebuild")
@data_option
@config_option
@click.option("--give-up", multiple=True, metavar="FILE", help="Go on without this unreadable file of the lake.")
def command(data: Path, config_file: Path | None, give_up: tuple[str, ...]) -> None:
    """Restore the lake's copy of the journal from the journal.

    The receiver may be running. Spans are only in the lake, so only a backup restores those.
    """
    from sealspan.config import load_config
    from sealspan.receiver.lifecycle.inbox import submit
    from sealspan.receiver.lifecycle.orders import Rebuild

    click.echo(submit(existing_store(data), load_config(config_file), Rebuild(give_up)))
