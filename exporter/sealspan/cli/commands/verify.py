import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from sealspan import disk
from sealspan.cli.options import EXISTING_FILE, NEW_FILE, local_copy, location_option
from sealspan.cli.witness_options import witness_options
from sealspan.errors import SealspanError
from sealspan.text import printable

if TYPE_CHECKING:
    from sealspan.evidence.outside import OutsideTrust
    from sealspan.evidence.trust import Trust
    from sealspan.evidence.verdict import Verdict


@click.command("verify")
@location_option
@click.argument("target", metavar="[STORE | BUNDLE]", required=False, type=click.Path())
@click.option(
    "--key",
    "key_files",
    multiple=True,
    type=EXISTING_FILE,
    help="Verifier keys, one a line, from `sealspan keys public`. Repeatable. A bundle needs them.",
)
@click.option(
    "--checkpoint", "checkpoint_files", multiple=True, type=EXISTING_FILE, help="One kept elsewhere. Repeatable."
)
@click.option("--lake", is_flag=True, help="Also check a store's lake against its journal.")
@click.option("--report", type=NEW_FILE, help="Write a bundle's HTML report, from what has verified.")
@click.option("--format", "output_format", type=click.Choice(["text", "json"]), default="text", show_default=True)
@witness_options
def command(
    data: str,
    target: str | None,
    key_files: Sequence[Path],
    checkpoint_files: Sequence[Path],
    lake: bool,
    report: Path | None,
    output_format: str,
    outside: OutsideTrust,
) -> None:
    """Check that the evidence in a store or a bundle has not been altered.

    It never changes the evidence, and can run beside the receiver.

    Try: sealspan verify run.zip --key journal.pub --report run.html
    """
    from sealspan.evidence.trust import Trust, load_verifiers
    from sealspan.journal.checkpoint import load_checkpoint

    trust = Trust(
        keys=tuple(key for path in key_files for key in load_verifiers(path)),
        key_source=", ".join(map(str, key_files)),
        checkpoints=tuple(map(load_checkpoint, checkpoint_files)),
        outside=outside,
    )
    path = local_copy(target or data)
    if target and not disk.is_dir(path) and (disk.exists(path) or path.suffix.lower() == ".zip"):
        if lake:
            raise click.UsageError("--lake is for a store: a bundle's spans are always checked")
        verdict = _verify_bundle(path, trust, report)
    elif report:
        raise click.UsageError("--report is for a bundle: make one with `sealspan export`")
    else:
        verdict = _verify_stores(path, trust, lake)
    click.echo(json.dumps(_as_json(verdict)) if output_format == "json" else "\n".join(_as_lines(verdict)))
    click.get_current_context().exit(1 if verdict.failure else 2 if verdict.undecided else 0)


def _verify_stores(path: Path, trust: Trust, lake: bool) -> Verdict:
    from sealspan.evidence.store_check import verify_each_store

    if not lake:
        return verify_each_store(path, trust)
    from sealspan.evidence.lake_check import verify_store_and_lake

    return verify_each_store(path, trust, verify_store_and_lake)


def _verify_bundle(path: Path, trust: Trust, report: Path | None) -> Verdict:
    if not report:
        from sealspan.evidence.bundle.verify import verify_bundle

        return verify_bundle(path, trust)
    from sealspan.evidence.report.page import verify_and_report

    if disk.is_file(report) and (report.samefile(path) or report.suffix.lower() not in (".html", ".htm")):
        raise SealspanError(f"the report would replace {report}: give it another name, ending in .html")
    verdict = verify_and_report(path, trust, report)
    if verdict.failure:
        click.echo("No report was written, since the bundle did not verify.", err=True)
    return verdict


def _as_json(verdict: Verdict) -> dict[str, Any]:
    return dict(verdict.fields()) | ({"journals": list(map(_as_json, verdict.parts))} if verdict.parts else {})


def _as_lines(verdict: Verdict) -> Iterator[str]:
    for name, value in verdict.fields():
        if name == "result":
            for number, part in enumerate(verdict.parts, 1):
                yield f"journal_{number}:"
                yield from (f"  {line}" for line in _as_lines(part))
        yield f"{name}: {printable('none' if value is None else str(value))}"
