import json
from pathlib import Path

import click

from sealspan.cli.options import EXISTING_FILE, data_option
from sealspan.layout import Layout
from sealspan.text import printable


@click.command("verify")
@data_option
@click.argument("target", metavar="[STORE]", required=False, type=click.Path(path_type=Path))
@click.option("--key", "key_file", type=EXISTING_FILE, help="The verifier key, from `sealspan keys public`.")
@click.option("--checkpoint", "checkpoint_file", type=EXISTING_FILE, help="A checkpoint kept outside the store.")
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text", show_default=True)
def command(
    data: Path, target: Path | None, key_file: Path | None, checkpoint_file: Path | None, output_format: str
) -> None:
    """Check that the evidence has not been altered.

    It never writes, and can run beside the receiver.
    """
    from sealspan.evidence.store_check import Trust, verify_store
    from sealspan.journal.checkpoint import load_checkpoint
    from sealspan.journal.keys import load_verifier

    trust = Trust(
        key=load_verifier(key_file) if key_file else None,
        key_source=str(key_file),
        checkpoint=load_checkpoint(checkpoint_file) if checkpoint_file else None,
    )
    verdict, _ = verify_store(Layout(target or data), trust)
    if output_format == "json":
        click.echo(json.dumps(dict(verdict.fields())))
    else:
        for name, value in verdict.fields():
            click.echo(f"{name}: {printable('none' if value is None else str(value))}")
    click.get_current_context().exit(1 if verdict.failure else 0)
