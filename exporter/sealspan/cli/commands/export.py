import signal
import sys
from collections.abc import Sequence
from contextlib import nullcontext
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING

import click

from sealspan import disk
from sealspan.cli.options import EXISTING_FILE, MOMENT, NEW_FILE, local_copy, location_option, warn
from sealspan.shards import is_remote
from sealspan.text import printable

if TYPE_CHECKING:
    from sealspan.evidence.bundle.query import Query

_FORMAT_OF_SUFFIX = {".zip": "bundle", ".ndjson": "ndjson", ".jsonl": "ndjson", ".csv": "csv"}
_KINDS = (
    *("action", "approval", "approval_request", "approval_use", "policy"),
    *("origin", "seal", "recovery", "key_rotation", "erasure", "prune"),
)


@click.command("export")
@location_option
@click.option("--run", "runs", multiple=True, metavar="ID", help="A run, with all its spans. Repeatable.")
@click.option("--trace", "traces", multiple=True, metavar="ID", help="A trace, with all its spans. Repeatable.")
@click.option("--action", "actions", multiple=True, metavar="ID", help="An action, with its path. Repeatable.")
@click.option("--where", metavar="SQL", help="The actions that meet a condition on the view `actions`.")
@click.option("--since", type=MOMENT, help="By arrival. Try 2h, or 2026-03-14.")
@click.option("--until", type=MOMENT, help="By arrival; that moment is not included.")
@click.option("--all", "everything", is_flag=True, help="The whole journal.")
@click.option("-o", "--output", type=NEW_FILE, help="The bundle, or a file for the rows.")
@click.option(
    "--format",
    "output_format",
    type=click.Choice(["bundle", "ndjson", "csv", "ocsf"]),
    help="By default that of the output file's suffix, or else a bundle.",
)
@click.option("--no-spans", is_flag=True, help="Bundles: the records alone.")
@click.option("--no-report", is_flag=True, help="Bundles: write no HTML report beside it.")
@click.option(
    "--checkpoint",
    "checkpoint_files",
    multiple=True,
    type=EXISTING_FILE,
    help="Bundles: also prove that it extends this checkpoint, which its reader holds.",
)
@click.option("--kind", "kinds", multiple=True, type=click.Choice(_KINDS), metavar="KIND", help="Rows: only these.")
@click.option("--cursor", type=NEW_FILE, help="Rows: go on from this file's position, and keep it up to date.")
@click.option("--follow", is_flag=True, help="Rows: keep writing new records until stopped.")
def command(
    data: str,
    runs: Sequence[str],
    traces: Sequence[str],
    actions: Sequence[str],
    where: str | None,
    since: datetime | None,
    until: datetime | None,
    everything: bool,
    output: Path | None,
    output_format: str | None,
    no_spans: bool,
    no_report: bool,
    checkpoint_files: Sequence[Path],
    kinds: Sequence[str],
    cursor: Path | None,
    follow: bool,
) -> None:
    """Write evidence as a bundle that an outsider can verify, or as rows for a SIEM.

    \b
    Try: sealspan export --run release-42 -o release-42.zip
         sealspan export --format ocsf --cursor siem.cursor --follow
    """
    from sealspan.evidence.bundle.query import Query
    from sealspan.lake.graph.subjects import Kind, Subject

    named: dict[Kind, Sequence[str]] = {"run": runs, "trace": traces, "action": actions}
    query = Query(tuple(Subject(kind, id) for kind, ids in named.items() for id in ids), where, since, until)
    if everything and query != Query():
        raise click.UsageError("--all cannot be combined with a narrower choice")
    output = None if str(output) == "-" else output
    output_format = output_format or _format_for(output.suffix.lower() if output else "")

    if output_format == "bundle":
        if kinds or cursor or follow:
            raise click.UsageError("--kind, --cursor and --follow are for rows: add --format ndjson, csv or ocsf")
        if query == Query() and not everything:
            raise click.UsageError("say what to export: --run, --trace, --action, --since, --until, --where or --all")
        if not output or output.suffix.lower() == ".html" or (disk.exists(output) and not disk.is_file(output)):
            raise click.UsageError("name the bundle with -o FILE.zip; its report is written beside it")
        report = None if no_report else output.with_suffix(".html")
        _export_bundle(local_copy(data), query, output, report, not no_spans, checkpoint_files)
        return
    if no_spans or no_report or checkpoint_files:
        raise click.UsageError("--no-spans, --no-report and --checkpoint are for bundles")
    if (cursor or follow) and not query.is_range:
        raise click.UsageError("--cursor and --follow read the journal in order: they take no ids and no --where")
    if follow and (until or is_remote(data)):
        raise click.UsageError(
            "--follow takes no --until, and needs a store on disk: for a fleet, repeat with --cursor"
        )
    _export_rows(local_copy(data), query, output, output_format, kinds, cursor, follow)


def _format_for(suffix: str) -> str:
    if suffix[1:].isalpha() and suffix not in _FORMAT_OF_SUFFIX:
        raise click.UsageError(f"{suffix} names no format: use -o FILE.zip, .ndjson or .csv, or give --format")
    return _FORMAT_OF_SUFFIX.get(suffix, "bundle")


def _export_bundle(
    data: Path, query: Query, path: Path, report: Path | None, with_spans: bool, checkpoint_files: Sequence[Path]
) -> None:
    from sealspan.evidence.bundle.export import export_bundle
    from sealspan.journal.checkpoint import load_checkpoint

    checkpoints = list(map(load_checkpoint, checkpoint_files))
    exported = export_bundle(data, query, path, with_spans=with_spans, checkpoints=checkpoints, report=report)
    warn(*exported.warnings)
    lines = [f"bundle: {path}", f"records: {exported.verdict.records_checked}"]
    for part in exported.verdict.parts or [exported.verdict]:
        lines += [f"{name}: {part.details[name]}" for name in ("origin", "spans")]
        lines += [f"completeness: {part.completeness}"]
    click.echo("\n".join(map(printable, lines + ([f"report: {report}"] if report else []))))


def _export_rows(
    data: Path,
    query: Query,
    path: Path | None,
    output_format: str,
    kinds: Sequence[str],
    cursor_path: Path | None,
    follow: bool,
) -> None:
    from sealspan.evidence.siem.feed import Cursor, Feed, opened_for_rows, sole_user
    from sealspan.evidence.siem.formats import ROW_FORMATS
    from sealspan.evidence.siem.sources import ranges_of, selected_records

    rows = ROW_FORMATS[output_format]
    with sole_user(cursor_path):
        ranges = ranges_of(data, query) if query.is_range else {}
        selected, warnings = ({}, ()) if query.is_range else selected_records(data, query)
        cursor = Cursor(cursor_path)
        opened = opened_for_rows(path, append=bool(cursor_path or follow)) if path else nullcontext(sys.stdout.buffer)
        with opened as out:
            if not (out.seekable() and out.tell()):
                out.write(rows.header.encode())
            feed = Feed(out, rows, cursor, kinds)
            for origin, records in selected.items():
                feed.write(origin, records)
            if follow:
                for number in (signal.SIGINT, signal.SIGTERM):
                    signal.signal(number, lambda *_: feed.stop())
            (feed.follow if follow else feed.catch_up)(ranges)
    warn(*warnings)
