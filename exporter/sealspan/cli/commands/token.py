import json
import re
from pathlib import Path

import click

from sealspan.cli.options import NEW_FILE, data_option


@click.command("token")
@data_option
@click.argument("name")
@click.option(
    "--right",
    "rights",
    multiple=True,
    type=click.Choice(["send", "execute", "approve", "read", "vouch"]),
    default=["send"],
    show_default=True,
    help="What the caller may do. Repeat it for several.",
)
@click.option(
    "--config", "config_file", type=NEW_FILE, envvar="SEALSPAN_CONFIG", required=True, help="The file to add it to."
)
def command(data: Path, name: str, rights: tuple[str, ...], config_file: Path) -> None:
    """Make a bearer token for a caller.

    The token is printed once; only its hash is added to the config file. Restart the receiver to apply it.
    """
    from sealspan.config import ConfigError, load_config
    from sealspan.config.access import LOCAL, NAME_PATTERN
    from sealspan.receiver.access import new_token, token_hash

    if not re.match(NAME_PATTERN, name) or name == LOCAL:
        raise click.BadParameter(f"use letters, digits and . @ : / _ -, and not `{LOCAL}`", param_hint="NAME")
    config_file.touch(mode=0o600)
    load_config(config_file)
    token = new_token()
    with config_file.open("a", encoding="utf-8") as file:
        length = file.tell()
        file.write(f'\n[[access.callers]]\nname = "{name}"\nrights = {json.dumps(rights)}\n')
        file.write(f'token_sha256 = "{token_hash(token)}"\n')
        file.flush()
        try:
            load_config(config_file)
        except ConfigError as error:
            file.truncate(length)
            raise ConfigError(f"nothing was added, as an [[access.callers]] table would not fit: {error}") from None
    click.echo(token)
    click.echo(f"Added {name} to {config_file}. On the sender, set", err=True)
    click.echo("  OTEL_EXPORTER_OTLP_HEADERS=authorization=Bearer%20<the token above>", err=True)
