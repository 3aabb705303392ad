import sys
from pathlib import Path

import click

from sealspan.cli.options import EXISTING_FILE, format_option, location_option
from sealspan.errors import CheckFailedError, SealspanError
from sealspan.shards import is_remote
from sealspan.text import printable


@click.command("scan")
@location_option
@format_option
@click.option("--bundle", type=EXISTING_FILE, help="Search this bundle instead of the store.")
@click.argument("value", required=False)
def command(data: str, output_format: str, bundle: Path | None, value: str | None) -> None:
    """Search a whole store, fleet or bundle for a value, such as a leaked secret.

    Without VALUE, asks for it or reads it from standard input, which keeps it out of the shell's history.
    Also finds it JSON-escaped, percent-encoded, in base64 and in hex. Prints where, never the value.
    Exits 1 if it is found.
    """
    from sealspan.cli.output import print_rows
    from sealspan.evidence.scan import Search, Sighting
    from sealspan.evidence.shard import existing_stores

    if not bundle and not is_remote(data):
        existing_stores(Path(data))
    wanted = (_read_value() if value is None or value == "-" else value).strip()
    search = Search(wanted)
    if bundle:
        sightings = search.in_bundle(bundle)
    elif is_remote(data):
        from sealspan.evidence.scan_bucket import search_bucket  # Only this needs the `fleet` extra.

        sightings = search_bucket(search, data)
    else:
        sightings = search.in_store(Path(data))
    # The value may itself be an id, or part of a file's name.
    rows = ([cell.replace(wanted, "[value]") if isinstance(cell, str) else cell for cell in row] for row in sightings)
    count = print_rows(Sighting._fields, rows, output_format)
    for problem in search.problems:
        click.echo(f"not searched: {printable(problem.replace(wanted, '[value]'))}", err=True)
    if count:
        raise CheckFailedError(f"the value is in {count} {'place' if count == 1 else 'places'}")
    if search.problems:
        raise SealspanError("the value was not found, but not everything could be searched")
    click.echo(f"not found in {search.files} files", err=True)


def _read_value() -> str:
    if sys.stdin.isatty():
        return str(click.prompt("Value", hide_input=True, err=True))
    text = sys.stdin.buffer.read().decode("utf-8-sig", "replace")
    if "\ufffd" in text or "\0" in text:  # A search for it would find nothing, which reads as "gone".
        raise SealspanError("the value on standard input is not UTF-8 text: save it as UTF-8")
    return text
