"""The options with which `verify` is told whose outside word to take."""

from collections.abc import Callable, Sequence
from datetime import datetime
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sealspan.cli.options import EXISTING_FILE, MOMENT
from sealspan.errors import SealspanError

if TYPE_CHECKING:
    from sealspan.evidence.outside import OutsideTrust
    from sealspan.journal.witness.policy import Policy


def witness_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options. The command gets them as one argument, `outside`."""

    @click.option("--witness", multiple=True, type=EXISTING_FILE, help="A witness's verifier key. Repeatable.")
    @click.option("--quorum", type=click.IntRange(min=1), metavar="N", help="How many must cosign.  [default: all]")
    @click.option("--witness-policy", type=EXISTING_FILE, help="A C2SP tlog-policy file, in place of those two.")
    @click.option("--witnessed-since", type=MOMENT, help="Count no older cosignature. Try 10m.")
    @click.option(
        "--timestamp-cert", multiple=True, type=EXISTING_FILE, help="A timestamp authority's PEM chain. Repeatable."
    )
    @wraps(command)
    def with_trust(
        witness: Sequence[Path],
        quorum: int | None,
        witness_policy: Path | None,
        witnessed_since: datetime | None,
        timestamp_cert: Sequence[Path],
        **others: Any,
    ) -> None:
        command(outside=_trust(_policy(witness, quorum, witness_policy), witnessed_since, timestamp_cert), **others)

    return with_trust


def _policy(key_files: Sequence[Path], needed: int | None, policy_file: Path | None) -> Policy:
    from sealspan.journal.keys import load_verifier
    from sealspan.journal.witness.policy import Policy, PolicyError, Quorum, parse_policy

    if policy_file:
        if key_files or needed:
            raise click.UsageError("give either --witness-policy, or --witness and --quorum")
        try:
            return parse_policy(policy_file.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError:
            raise SealspanError(f"{policy_file} is not UTF-8 text") from None
        except PolicyError as error:
            raise SealspanError(f"{policy_file}: {error}") from None
    if needed and not key_files:
        raise click.UsageError("--quorum needs the witnesses' keys: give each with --witness")
    return Policy([], Quorum(needed or len(key_files), list(map(load_verifier, key_files))) if key_files else None)


def _trust(policy: Policy, since: datetime | None, certificate_files: Sequence[Path]) -> OutsideTrust:
    from sealspan.evidence.outside import OutsideTrust

    if since and not policy.quorum:
        raise click.UsageError("--witnessed-since needs witnesses: give them with --witness or --witness-policy")
    authorities = None
    if certificate_files:
        from sealspan.journal.witness.timestamp import Authorities

        authorities = Authorities.load(*certificate_files)
    return OutsideTrust(policy.quorum, since, authorities, policy.logs)
