import sys
from pathlib import Path

import click

from sealspan.cli.options import config_option, data_option
from sealspan.errors import SealspanError
from sealspan.receiver import tuning
from sealspan.text import printable


@click.command("import")
@data_option
@config_option
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
def command(data: Path, config_file: Path | None, files: tuple[Path, ...]) -> None:
    """Load OTLP trace files into the store.

    Takes the Collector file exporter's output and single requests: .json, .jsonl or .pb, also in gzip or zstd.
    What cannot be read is named, and the rest is kept. A receiver may be running.
    """
    tuning.before_imports()
    from sealspan.config import load_config
    from sealspan.layout import Layout
    from sealspan.receiver.importer import importing

    problems = 0

    def report(problem: str) -> None:
        nonlocal problems
        problems += 1
        click.echo(("\r\x1b[K" if sys.stderr.isatty() else "") + printable(problem), err=True)

    sizes = [path.stat().st_size if path.is_file() else 0 for path in files]
    with (
        importing(Layout(data), load_config(config_file), report) as importer,
        click.progressbar(length=sum(sizes), label="importing", file=sys.stderr, hidden=not sys.stderr.isatty()) as bar,
    ):
        done = 0
        tuning.before_ingest()
        for path, size in zip(files, sizes, strict=True):
            importer.add_file(path, lambda position, done=done: bar.update(done + position - bar.pos))  # type: ignore[misc]
            done += size
        total = importer.finish()
    click.echo(f"{total.stored} spans stored, {total.duplicates} already there, {total.rejected} rejected")
    if problems:
        raise SealspanError(f"{problems} {'part' if problems == 1 else 'parts'} of the input could not be imported")
