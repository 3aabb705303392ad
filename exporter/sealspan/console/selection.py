"""The filters and the page that an address asks for."""

from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Self

from aiohttp import web

from sealspan.console.pages import PageError, url
from sealspan.errors import SealspanError
from sealspan.lake.graph import Filters
from sealspan.times import parse_moment
from sealspan_processors.states import SHOWN_STATES

LAST_PAGE = 200
_FIELDS = ("since", "until", "host", "path", "credential", "tool", "run", "state", "model_calls")


@dataclass(frozen=True)
class Selection:
    typed: dict[str, str]
    """The fields of the form that are not empty. Their names are those of the command line's options."""
    page: int
    now: datetime

    @classmethod
    def of(cls, request: web.Request) -> Self:
        typed = {name: text for name in _FIELDS if (text := request.query.get(name, "").strip())}
        if "state" in typed:
            typed["state"] = ",".join(filter(None, request.query.getall("state")))
        return cls(typed, page_number(request), datetime.now(UTC))

    def filters(self) -> Filters:
        since, until = (parse_moment(self.typed[name]) if name in self.typed else None for name in ("since", "until"))
        states = tuple(self.typed["state"].split(",")) if "state" in self.typed else ()
        if not set(states) <= set(SHOWN_STATES):
            raise SealspanError(f"a state is one of {', '.join(SHOWN_STATES)}")
        texts = {name: self.typed.get(name) for name in ("host", "path", "credential", "tool", "run")}
        return Filters(**texts, states=states, since=since, until=until, model_calls="model_calls" in self.typed)

    def link(self, path: str, /, **changes: object) -> str:
        return url(path, **self.typed | changes)

    def fixed_link(self, path: str, page: int) -> str:
        """With absolute times, so that it shows the same actions tomorrow, and newer ones do not shift the pages."""
        filters = self.filters()
        since, until = filters.since and in_address(filters.since), in_address(filters.until or self.now)
        return self.link(path, since=since, until=until, page=page if page > 1 else None)


def in_address(moment: datetime) -> str:
    return moment.isoformat().replace("+00:00", "Z")


def page_number(request: web.Request) -> int:
    if (text := request.query.get("page", "1")) not in map(str, range(1, LAST_PAGE + 1)):
        raise PageError(400, "No such page", f"Pages go from 1 to {LAST_PAGE}. To look further back, set “Until”.")
    return int(text)
