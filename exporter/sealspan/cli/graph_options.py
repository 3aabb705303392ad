"""The filters that `actions` and `findings` share. Their names are those of the fields of `Filters`."""

from collections.abc import Callable
from typing import Any

import click

from sealspan.cli.options import MOMENT
from sealspan_processors.states import SHOWN_STATES

_FILTERS = (
    click.option("--since", type=MOMENT, help="Received at or after this: 2h, a date, or ISO 8601 (UTC by default)."),
    click.option("--until", type=MOMENT, help="Received before this."),
    click.option("--host", metavar="HOST[:PORT]", help="* and ? are wildcards, also in path, credential and tool."),
    click.option("--path", metavar="PATH", help="A path or its template, or their first segments."),
    click.option("--run", metavar="ID", help="A run's id, or the start of it."),
    click.option("--credential", metavar="REF", help="The credential's reference."),
    click.option("--tool", metavar="NAME", help="A tool anywhere in the chain."),
    click.option(
        "--state", "states", type=click.Choice(SHOWN_STATES), multiple=True, help="May be given several times."
    ),
)


def filter_options(command: Callable[..., Any]) -> Callable[..., Any]:
    for option in reversed(_FILTERS):
        command = option(command)
    return command
