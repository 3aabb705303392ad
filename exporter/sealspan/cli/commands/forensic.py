import sys
from pathlib import Path

import click

from sealspan import disk
from sealspan.cli.options import EXISTING_FILE, NEW_FILE, data_option, format_option
from sealspan.cli.output import print_rows
from sealspan.errors import CheckFailedError, SealspanError
from sealspan.layout import existing_store
from sealspan.text import printable
from sealspan.times import format_time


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
@format_option
def list_copies(data: Path, output_format: str) -> None:
    """List the copies that the store holds. It needs no key."""
    from sealspan.journal.forensic import list_files

    rows, damage = [], []
    for file in list_files(existing_store(data).forensic):
        try:
            contents = file.read()
            rows.append((file.action_id, format_time(file.expires_at * 10**9), contents.reason, contents.recipient))
        except CheckFailedError as error:
            damage.append(str(error))
    print_rows(["action_id", "expires_at", "reason", "recipient"], rows, output_format)
    if damage:
        raise CheckFailedError("; ".join(damage))


@command.command("open")
@data_option
@click.argument("action_id")
@click.option("--key", "key_file", type=EXISTING_FILE, required=True, help="The private key.")
@click.option("--body", "body_only", is_flag=True, help="Write only the body, byte for byte.")
def open_copy(data: Path, action_id: str, key_file: Path, body_only: bool) -> None:
    """Decrypt an action's copy. What it prints is not redacted."""
    from sealspan.boundary.forensic import fingerprint, load_private_key, unseal
    from sealspan.journal.forensic import list_files

    if body_only and sys.stdout.isatty():
        raise click.UsageError("--body writes raw bytes: redirect the output")
    key = load_private_key(key_file)
    files = [file for file in list_files(existing_store(data).forensic) if file.action_id == action_id]
    if not files:
        raise SealspanError(
            "no forensic copy has that whole action id: none was asked for, or it has expired, or was erased or deleted"
        )
    contents = files[-1].read()
    if contents.recipient != fingerprint(key.public_key()):
        raise SealspanError(f"the copy is encrypted to another key, whose fingerprint is {contents.recipient}")
    _check_journaled(data, action_id, contents.ciphertext)
    raw = unseal(action_id, contents.ciphertext, key)
    if body_only:
        sys.stdout.buffer.write(raw.body)
        return
    body = raw.body.decode(errors="backslashreplace").split("\n") if raw.body else []
    click.echo("\n".join(map(printable, [raw.operation, *raw.headers, "", *body])))


def _check_journaled(data: Path, action_id: str, ciphertext: bytes) -> None:
    """Anyone who has the public key can make a copy that opens, so the journal must name this one."""
    from hashlib import sha256

    from sealspan.journal.reader import JournalReader

    journal = JournalReader(existing_store(data).journal)
    marks = f'"sha256":"{sha256(ciphertext).hexdigest()}"'.encode(), f'"action_id":"{action_id}"'.encode()
    if any(marks[0] in line and marks[1] in line for line in journal.lines()):
        return
    if not journal.first_seq:
        raise CheckFailedError("the copy is not the one that the journal recorded for this action")
    click.echo("warning: no retained record names this copy: its record was pruned, or it was replaced", err=True)
