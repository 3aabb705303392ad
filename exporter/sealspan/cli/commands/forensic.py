import sys
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sealspan import disk
from sealspan.cli.options import EXISTING_FILE, NEW_FILE, config_option, data_option, format_option, warn
from sealspan.cli.output import print_rows
from sealspan.errors import CheckFailedError, SealspanError
from sealspan.layout import existing_store
from sealspan.text import printable
from sealspan.times import format_time

if TYPE_CHECKING:
    from sealspan.boundary.forensic_notes import Absence, NotedCopy


@click.group("forensic")
def command() -> None:
    """Manage encrypted copies of actions' raw URLs, bodies and commands."""


@command.command()
@data_option
@click.option("-o", "--output", type=NEW_FILE, required=True, help="The private key. The public one gets `.pub` added.")
def keygen(data: Path, output: Path) -> None:
    """Make a key pair. Give tools the public key, and keep the private one away from the receiver."""
    from sealspan import durable
    from sealspan.boundary.forensic import generate_key_pair

    public_path = output.with_name(output.name + ".pub")
    if taken := [path for path in (output, public_path) if disk.exists(path)]:
        raise SealspanError(f"{taken[0]} exists, and a key is never overwritten")
    private, public = generate_key_pair()
    durable.write_atomically(output, private, private=True)
    public_path.write_bytes(public)
    click.echo(public_path)


@command.command("list")
@data_option
@config_option
@format_option
def list_copies(data: Path, config_file: Path | None, output_format: str) -> None:
    """List the copies that the store holds, and name any that it should hold but does not. It needs no key."""
    from sealspan.boundary.forensic_notes import noted_copies
    from sealspan.journal.forensic import list_files
    from sealspan.journal.reader import JournalReader

    store = existing_store(data)
    noted = noted_copies(JournalReader(store.journal))  # First, since a file is written before its record.
    files = list_files(store.forensic)
    held = {file.action_id for file in files}
    absences = _absences(data, [copy for copy in noted if copy.action_id not in held], config_file)
    rows, damage = [], [absence.message for absence in absences if absence.cause == "unexplained"]
    for file in files:
        try:
            contents = file.read()
            rows.append((file.action_id, format_time(file.expires_at * 10**9), contents.reason, contents.recipient))
        except CheckFailedError as error:
            damage.append(str(error))
    print_rows(["action_id", "expires_at", "reason", "recipient"], rows, output_format)
    warn(*(absence.message for absence in absences if absence.cause == "perhaps_erasure"))
    if damage:
        raise CheckFailedError("; ".join(damage))


@command.command("open")
@data_option
@config_option
@click.argument("action_id")
@click.option("--key", "key_file", type=EXISTING_FILE, required=True, help="The private key.")
@click.option("--body", "body_only", is_flag=True, help="Write only the body, byte for byte.")
def open_copy(data: Path, config_file: Path | None, action_id: str, key_file: Path, body_only: bool) -> None:
    """Decrypt an action's copy. What it prints is not redacted."""
    from hashlib import sha256

    from sealspan.boundary.forensic import fingerprint, load_private_key, unseal
    from sealspan.boundary.forensic_notes import noted_copies
    from sealspan.journal.forensic import list_files
    from sealspan.journal.reader import JournalReader

    if body_only and sys.stdout.isatty():
        raise click.UsageError("--body writes raw bytes: redirect the output")
    key = load_private_key(key_file)
    store = existing_store(data)
    journal = JournalReader(store.journal)
    noted = [copy for copy in noted_copies(journal) if copy.action_id == action_id]
    files = [file for file in list_files(store.forensic) if file.action_id == action_id]
    if not files and not noted:
        raise SealspanError(
            "the journal records no forensic copy for that whole action id: "
            "none was asked for, or its record was erased or pruned"
        )
    if not files:
        [absence] = _absences(data, [max(noted, key=lambda copy: copy.expires_at)], config_file)
        raise (CheckFailedError if absence.cause == "unexplained" else SealspanError)(absence.message)
    contents = files[-1].read()
    if contents.recipient != fingerprint(key.public_key()):
        raise SealspanError(f"the copy is encrypted to another key, whose fingerprint is {contents.recipient}")
    # Anyone who has the public key can make a copy that opens, so the journal must name this one.
    if sha256(contents.ciphertext).hexdigest() not in {copy.sha256 for copy in noted}:
        if not journal.first_seq:
            raise CheckFailedError("the copy is not the one that the journal recorded for this action")
        warn("no retained record names this copy: its record was pruned, or it was replaced")
    raw = unseal(action_id, contents.ciphertext, key)
    if body_only:
        sys.stdout.buffer.write(raw.body)
        return
    body = raw.body.decode(errors="backslashreplace").split("\n") if raw.body else []
    click.echo("\n".join(map(printable, [raw.operation, *raw.headers, "", *body])))


def _absences(data: Path, copies: list[NotedCopy], config_file: Path | None) -> list[Absence]:
    from sealspan.boundary.forensic_notes import explain_absences
    from sealspan.config import load_config

    return explain_absences(existing_store(data).journal, copies, load_config(config_file).retention.forensic)
