from pathlib import Path

import click

from sealspan.cli.options import config_option, data_option
from sealspan.layout import existing_store


@click.command("prune")
@data_option
@config_option
def command(data: Path, config_file: Path | None) -> None:
    """Apply the retention periods now.

    A running receiver does this by itself, and follows the config that it was started with.
    """
    from sealspan.config import load_config
    from sealspan.receiver.lifecycle.inbox import submit
    from sealspan.receiver.lifecycle.orders import ApplyRetention

    click.echo(submit(existing_store(data), load_config(config_file), ApplyRetention()))
