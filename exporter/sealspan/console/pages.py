"""Renders pages. As in the report, every value is escaped and cannot reorder or hide what stands around it."""

import re
from datetime import UTC, datetime
from functools import cache
from typing import Any
from urllib.parse import quote, urlencode

from aiohttp import web
from jinja2 import Environment, PackageLoader
from markupsafe import Markup, escape

from sealspan.errors import SealspanError
from sealspan.evidence.report import templating, wording

# Letters and marks that draw nothing, though Python calls them printable.
_BLANK = re.compile("[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]")
_NOT_PLAIN = re.compile("[^ -~]")


class PageError(SealspanError):
    """The message says what to do."""

    def __init__(self, status: int, title: str, message: str) -> None:
        super().__init__(message)
        self.status, self.title = status, title


def render(template: str, *, status: int = 200, **values: Any) -> web.Response:
    return web.Response(
        text=_environment().get_template(template).render(values), status=status, content_type="text/html"
    )


def url(path: str, /, **parameters: object) -> str:
    """Ids go in the query: they are senders' text, and a browser would rewrite `..` in a path."""
    given = {name: value for name, value in parameters.items() if value}
    return f"{path}?{urlencode(given, doseq=True, safe=':*/', quote_via=quote)}" if given else path


def exact(value: object) -> Markup:
    """Text in which every character shows. An invisible one is marked, so that a typed `\\n` cannot pose as it."""

    def shown(match: re.Match[str]) -> str:
        if match[0].isprintable() and not _BLANK.match(match[0]):
            return match[0]
        return f"<mark>{match[0].encode('unicode_escape').decode()}</mark>" + ("\n" if match[0] == "\n" else "")

    return Markup(_NOT_PLAIN.sub(shown, escape(value)))


def _time(moment: datetime | str, timespec: str = "seconds") -> str:
    moment = datetime.fromisoformat(moment) if isinstance(moment, str) else moment
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ", timespec)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


@cache
def _environment() -> Environment:
    environment = templating.environment().overlay(loader=PackageLoader(__package__))
    # An overlay shares these with the report's environment until they are replaced.
    environment.globals = environment.globals | {"url": url, "wording": wording}
    environment.filters = environment.filters | {"exact": exact, "time": _time, "counted": _counted}
    return environment
