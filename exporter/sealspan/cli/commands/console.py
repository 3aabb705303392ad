from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import click

from sealspan.cli.commands import verify
from sealspan.cli.commands.approvals import receiver_options
from sealspan.cli.options import EXISTING_FILE


@click.command("console")
@receiver_options
@click.option("--listen", metavar="HOST:PORT", default="127.0.0.1:4319", show_default=True, help="On loopback.")
@click.option(
    "--approver-key",
    type=EXISTING_FILE,
    envvar="SEALSPAN_APPROVER_KEY",
    show_envvar=True,
    help="Also decide the receiver's requests for approval, with this key.",
)
@click.argument("verify_options", metavar="[-- VERIFY OPTIONS]", nargs=-1)
def command(
    data: Path, endpoint: str | None, listen: str, approver_key: Path | None, verify_options: Sequence[str]
) -> None:
    """Serve a web page of actions, runs, approvals and the journal's state.

    It prints a link that signs a browser in. Options after -- go to `sealspan verify`, which runs at the start.

    Try: sealspan console --approver-key approver.key -- --key journal.pub
    """
    import asyncio

    from sealspan.boundary.approver import Approvals
    from sealspan.config.values import Address
    from sealspan.console.approvals import Approver
    from sealspan.console.server import serve
    from sealspan.journal.keys import load_signer

    with verify.command.make_context("sealspan verify", list(verify_options)) as parsed:
        if parsed.params["target"]:
            raise click.UsageError("name the store with --data: only options of `sealspan verify` can follow --")
    with ExitStack() as stack:
        approver = None
        if approver_key:
            approver = Approver(stack.enter_context(Approvals(endpoint)), load_signer(approver_key))
        asyncio.run(serve(data, Address.parse(listen), approver, verify_options, _announce))


def _announce(link: str) -> None:
    click.echo(link)
    click.echo("Open that link, and keep it to yourself. Other addresses are safe to share. Ctrl-C stops.", err=True)
