"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from sealspan.errors import SealspanError
from sealspan.times import parse_moment

EXISTING_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
NEW_FILE = click.Path(dir_okay=False, path_type=Path)

data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default="sealspan-data",
    envvar="SEALSPAN_DATA",
    show_default=True,
    show_envvar=True,
    metavar="DIR",
    help="The store.",
)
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
