import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sealspan import disk
from sealspan.cli.options import EXISTING_FILE, Parsed, data_option, format_option
from sealspan.cli.output import print_rows
from sealspan.errors import SealspanError
from sealspan.text import json_printable, printable
from sealspan.times import parse_duration

if TYPE_CHECKING:
    from sealspan.boundary.approver import Approvals, ListedRequest

_COLUMNS = "id", "status", "requested_at", "reporter", "host", "credential_ref", "operation", "impact", "action_id"
_CELL_CHARACTERS = 60

id_argument = click.argument("request_id", metavar="ID")
key_option = click.option(
    "--key",
    "key_file",
    type=EXISTING_FILE,
    required=True,
    envvar="SEALSPAN_APPROVER_KEY",
    show_envvar=True,
    help="Your approver's key.",
)


def receiver_options(function: Callable[..., Any]) -> Callable[..., Any]:
    endpoint_help = "The receiver's gRPC address.  [default: SEALSPAN_ENDPOINT, the OTLP endpoint, or 127.0.0.1:4317]"
    return data_option(click.option("--endpoint", metavar="HOST:PORT", help=endpoint_help)(function))


@click.group("approvals")
def command() -> None:
    """Read and decide requests for approval.

    These commands talk to the running receiver, not to the store. SEALSPAN_TOKEN holds your token, if it needs one.
    An ID is a request's or an action's.
    """


@command.command()
@data_option
@click.argument("name")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="Where to keep the private key.",
)
def keygen(data: Path, name: str, output: Path) -> None:
    """Make an approver's key, and print the line to add to `approvals.approvers`."""
    from sealspan.journal.keys import save_signer
    from sealspan.journal.note import Signer

    if disk.exists(output):
        raise SealspanError(f"{output} exists, and a key is never overwritten")
    signer = Signer.generate(name)
    save_signer(output, signer)
    click.echo(signer.verifier)


@command.command("list")
@receiver_options
@format_option
@click.option("--all", "everything", is_flag=True, help="Also those that were recently decided, or have expired.")
def list_requests(data: Path, endpoint: str | None, output_format: str, everything: bool) -> None:
    """List the requests that wait for a decision."""
    with _connected(endpoint) as approvals:
        listed = [_fields(request) for request in approvals.requests() if everything or request.status == "pending"]
    rows = [[fields.get(column, "") for column in _COLUMNS] for fields in listed]
    if output_format == "table":
        rows = [
            [cell if len(cell) <= _CELL_CHARACTERS else cell[: _CELL_CHARACTERS - 1] + "…" for cell in row]
            for row in rows
        ]
    print_rows(_COLUMNS, rows, output_format)


@command.command()
@receiver_options
@id_argument
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text", show_default=True)
def show(data: Path, endpoint: str | None, request_id: str, output_format: str) -> None:
    """Show everything that a decision on a request would bind."""
    import msgspec

    with _connected(endpoint) as approvals:
        request = approvals.find(request_id)
    if output_format == "json":
        click.echo(json_printable(msgspec.json.encode(_fields(request)).decode()))
    else:
        _print_request(request)


@command.command()
@receiver_options
@id_argument
@key_option
@click.option("--attempts", type=int, help="How many sends to allow.  [default: as many as were asked for]")
@click.option("--valid-for", type=Parsed("duration", parse_duration), help="Such as 90s or 1h.  [default: 15m]")
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
def approve(
    data: Path,
    endpoint: str | None,
    request_id: str,
    key_file: Path,
    attempts: int | None,
    valid_for: timedelta | None,
    yes: bool,
) -> None:
    """Show a request, then sign an approval of exactly that."""
    from sealspan.journal.keys import load_signer

    key = load_signer(key_file)
    with _connected(endpoint) as approvals:
        request = approvals.find(request_id)
        _print_request(request)
        # A request's id is a digest of its content, so in a script it says what is approved; an action's does not.
        if not yes and (sys.stdin.isatty() or request_id != request.id):
            click.confirm(f"Approve as {key.verifier.name}?", abort=True)
        seq = approvals.approve(request, key, attempts=attempts, valid_for=valid_for)
    click.echo(f"approved {request.id} in record {seq}")


@command.command()
@receiver_options
@id_argument
@key_option
def deny(data: Path, endpoint: str | None, request_id: str, key_file: Path) -> None:
    """Refuse a pending request."""
    from sealspan.journal.keys import load_signer

    with _connected(endpoint) as approvals:
        request = approvals.find(request_id)
        click.echo(f"denied {request.id} in record {approvals.deny(request, load_signer(key_file))}")


@command.command()
@receiver_options
@id_argument
@key_option
def revoke(data: Path, endpoint: str | None, request_id: str, key_file: Path) -> None:
    """Take back an approval. Other actions of the same run are not touched."""
    from sealspan.journal.keys import load_signer

    with _connected(endpoint) as approvals:
        request = approvals.find(request_id)
        click.echo(f"revoked {request.id} in record {approvals.revoke(request, load_signer(key_file))}")
        if used := approvals.find(request.id).attempts_used:
            click.echo(f"It was already used: {used} sent. Run `sealspan why {request.shown.action_id}`.", err=True)


@contextmanager
def _connected(endpoint: str | None) -> Iterator[Approvals]:
    from sealspan.boundary.approver import Approvals

    with Approvals(endpoint) as approvals:
        yield approvals


def _fields(request: ListedRequest) -> dict[str, Any]:
    import msgspec

    state = {"id": request.id, "status": request.status, "approver": request.approver}
    shown = msgspec.to_builtins(request.shown)
    return {**state, "attempts_used": request.attempts_used, **shown, "addresses": request.addresses}


def _print_request(request: ListedRequest) -> None:
    """One line a value, so that a sender's text cannot pose as another field."""
    fields = {name: value for name, value in _fields(request).items() if value and name != "nonce"}
    width = max(map(len, fields)) + 2
    for name, value in fields.items():
        lines = [" > ".join(value)] if name == "tool_chain" else value if isinstance(value, list | tuple) else [value]
        for position, line in enumerate(lines):
            click.echo(f"{'' if position else name + ':':<{width}}{printable(str(line))}")
