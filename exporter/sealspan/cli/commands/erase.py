import secrets
import sys
from pathlib import Path

import click

from sealspan.cli.options import config_option, data_option, warn
from sealspan.layout import existing_store

_TEXT_LIMIT = 2000


def _stated(context: click.Context, parameter: click.Parameter, text: str) -> str:
    if not 0 < len(text.strip()) <= _TEXT_LIMIT:
        raise click.BadParameter(f"give between 1 and {_TEXT_LIMIT} characters")
    return text.strip()


@click.command("erase")
@data_option
@config_option
@click.option("--record", "records", multiple=True, type=click.IntRange(0, 2**53), metavar="SEQ", help="A record.")
@click.option("--action", "actions", multiple=True, metavar="ID", help="Every record of an action.")
@click.option("--span", "spans", multiple=True, metavar="ID", help="A span.")
@click.option("--trace", "traces", multiple=True, metavar="ID", help="Every span and record of a trace.")
@click.option("--by", required=True, callback=_stated, help="Who ordered it.")
@click.option("--reason", required=True, callback=_stated, help="Why. This is kept for ever: do not quote the data.")
@click.option("--dry-run", is_flag=True, help="List what would be erased.")
@click.option("--yes", is_flag=True, help="Do not ask, even at a terminal.")
def command(
    data: Path,
    config_file: Path | None,
    records: tuple[int, ...],
    actions: tuple[str, ...],
    spans: tuple[str, ...],
    traces: tuple[str, ...],
    by: str,
    reason: str,
    dry_run: bool,
    yes: bool,
) -> None:
    """Erase a leaked secret or personal data, and journal who and why.

    A span and the records made from it go together. Proofs still hold. The receiver may be running.
    Find the copies first, and check afterwards, with `sealspan scan`.
    """
    from sealspan.config import load_config
    from sealspan.journal import keys
    from sealspan.lake.lag import wait_for_lake
    from sealspan.receiver.lifecycle.erased_ids import ErasedIds
    from sealspan.receiver.lifecycle.inbox import submit
    from sealspan.receiver.lifecycle.orders import Erase, Targets
    from sealspan.receiver.lifecycle.selection import select
    from sealspan_processors.redact import Redactor

    if not (records or actions or spans or traces):
        raise click.UsageError("name what to erase with --record, --action, --span or --trace")
    layout, config = existing_store(data), load_config(config_file)
    targets = Targets(records, actions, tuple(map(str.lower, spans)), tuple(map(str.lower, traces)))

    def digest_key() -> bytes:
        keys.load_signer(key_path := config.signing_key_path(layout))  # Or the wrong --config would make a new key.
        return keys.digest_key_beside(key_path)

    if dry_run or (sys.stdin.isatty() and not yes):
        if missing := wait_for_lake(layout):
            warn(missing)
        selection = select(layout, targets, ErasedIds(layout, digest_key))
        for seq in selection.records:
            click.echo(f"record {seq}")
        for span in selection.spans:
            click.echo(f"span {span.span_id} of trace {span.trace_id}")
        for sentence in selection.already_erased if dry_run else ():
            click.echo(sentence)
        if dry_run or ((selection.records or selection.spans) and not click.confirm("Erase these for good?")):
            return
    masked_reason = Redactor(config.redaction, secrets.token_bytes(32)).recognised(reason)
    click.echo(submit(layout, config, Erase(targets, by, masked_reason)))
