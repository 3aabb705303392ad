"""Options that several commands share."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import click

from sealspan import disk
from sealspan.errors import SealspanError
from sealspan.layout import Layout
from sealspan.shards import is_remote
from sealspan.text import printable
from sealspan.times import parse_moment

Command = Callable[..., Any]

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


class _NewFile(click.Path):
    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        if not disk.is_dir(folder := Path(value).parent):
            self.fail(f"there is no directory {folder}", param, ctx)
        return super().convert(value, param, ctx)


NEW_FILE = _NewFile(dir_okay=False, path_type=Path)


def warn(*warnings: str) -> None:
    for warning in warnings:
        click.echo(f"warning: {printable(warning)}", err=True)


def local_copy(location: str, *, with_journals: bool = True) -> Path:
    """The path itself, or for s3:// a copy of the fleet that lasts until the command ends."""
    if not is_remote(location):
        return Path(location)
    return click.get_current_context().with_resource(_fleet_copy(location, with_journals))


@contextmanager
def _fleet_copy(location: str, with_journals: bool) -> Iterator[Path]:
    from sealspan.lake.fleet.mirror import mirrored

    with mirrored(location, with_journals=with_journals) as mirror:
        try:
            yield mirror.root
        except SealspanError as error:
            mirror.check_complete(f"{error}\n")  # An id that was not found may be in the part that is missing.
            raise
        sys.stdout.flush()
        mirror.check_complete()  # After the answer, which is still of use when a shard has been lost.


def _to_query(context: click.Context, parameter: click.Parameter, location: str) -> Path:
    from sealspan.lake.lag import is_being_written, wait_for_lake

    layout = Layout(data := local_copy(location, with_journals=False))
    with suppress(OSError, SealspanError):  # An analyst may be able to read the lake alone.
        if not is_being_written(layout) and (missing := wait_for_lake(layout)):
            warn(missing)
    return data


def _on_disk(context: click.Context, parameter: click.Parameter, location: str) -> Path:
    if is_remote(location):
        raise click.BadParameter("this command needs a store on disk: run it on the shard's own directory")
    return Path(location)


def _data_option(metavar: str, help: str, callback: Callable[..., Any] | None = None) -> Callable[[Command], Command]:
    return click.option(
        "--data",
        type=click.Path(file_okay=False, readable=False),  # An analyst may enter it, but not list it.
        callback=callback,
        default="sealspan-data",
        envvar="SEALSPAN_DATA",
        show_default=True,
        show_envvar=True,
        metavar=metavar,
        help=help,
    )


_STORE_OR_FLEET = "DIR|URL", "The store, or a fleet at s3://BUCKET/PREFIX."
data_option = _data_option("DIR", "The store.", _on_disk)
query_data_option = _data_option(*_STORE_OR_FLEET, _to_query)
location_option = _data_option(*_STORE_OR_FLEET)
"""Gives the text as it was typed, for `local_copy`."""
config_option = click.option(
    "--config",
    "config_file",
    type=EXISTING_FILE,
    envvar="SEALSPAN_CONFIG",
    show_envvar=True,
    help="A TOML config file.",
)
format_option = click.option(
    "--format", "output_format", type=click.Choice(["table", "json", "csv"]), default="table", show_default=True
)


class Parsed(click.ParamType):  # type: ignore[type-arg]
    """A parameter read by one of our parsers, whose error is shown with the parameter's name."""

    def __init__(self, name: str, parse: Callable[[str], Any]) -> None:
        self.name, self._parse = name, parse

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        try:
            return self._parse(value) if isinstance(value, str) else value
        except SealspanError as error:
            self.fail(str(error), param, ctx)


MOMENT = Parsed("time", parse_moment)
