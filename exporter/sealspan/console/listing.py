"""The lists of actions and of findings, and the search box."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from aiohttp import web

from sealspan.console.activity import activity
from sealspan.console.pages import render, url
from sealspan.console.queries import Queries
from sealspan.console.selection import LAST_PAGE, Selection
from sealspan.errors import SealspanError
from sealspan.lake.connection import Connection
from sealspan.lake.graph import Filters, UnknownIdError, narrow_to_actions, narrow_to_page, resolve
from sealspan.lake.graph.listing import keep_findings, request_arrivals
from sealspan.lake.graph.rows import column, rows, stored
from sealspan_processors.states import SHOWN_STATES

ACTIONS_PER_PAGE = 50
ACTIONS_PER_PAGE_OF_FINDINGS = 2000

_OF_SELECTED = """(action_id, owner) IN (SELECT (action_id, owner) FROM selected_actions)
    OR (action_id IS NULL AND trace_id IN (SELECT trace_id FROM selected_actions))"""

View = Callable[[Connection, Selection, Filters], web.Response]


class Listing:
    def __init__(self, queries: Queries) -> None:
        self._queries = queries

    def routes(self) -> list[web.RouteDef]:
        views: dict[str, View] = {"/": _actions, "/findings": _findings, "/activity": _activity}
        filtered = [web.get(path, partial(self._filtered, view)) for path, view in views.items()]
        return [*filtered, web.get("/search", self._search)]

    async def _filtered(self, view: View, request: web.Request) -> web.Response:
        selection = Selection.of(request)

        def refusal(error: SealspanError) -> web.Response:
            return _page("filtered.html", request.path, selection, status=400, problem=str(error))

        def answer(connection: Connection) -> web.Response:
            try:
                return view(connection, selection, filters)
            except UnknownIdError as error:
                return refusal(error)

        try:
            filters = selection.filters()
        except SealspanError as error:
            return refusal(error)
        return await self._queries.run(answer)

    async def _search(self, request: web.Request) -> web.Response:
        text = request.query.get("q", "").strip()
        if re.fullmatch("req_[0-9a-f]{20}", text):
            raise web.HTTPSeeOther(f"/approvals/{text}")
        raise web.HTTPSeeOther(await self._queries.run(lambda connection: _find(connection, text)) if text else "/")


def _page(template: str, path: str, selection: Selection, **values: Any) -> web.Response:
    return render(template, path=path, selection=selection, states=SHOWN_STATES, last_page=LAST_PAGE, **values)


def _narrow(connection: Connection, filters: Filters, page: int, size: int) -> bool:
    """Select one page of actions and their findings. Say whether there are older ones."""
    has_more = narrow_to_page(connection, filters, size, (page - 1) * size)
    keep_findings(connection, _OF_SELECTED, {})
    return has_more


def _actions(connection: Connection, selection: Selection, filters: Filters) -> web.Response:
    has_more = _narrow(connection, filters, selection.page, ACTIONS_PER_PAGE)
    actions = rows(connection, "FROM selected_actions")
    is_everything = not has_more and selection.page == 1
    if not actions and is_everything and not selection.typed:
        [spans] = column(connection, f"SELECT count(*) FROM {stored(connection, 'span_rows')}")
        return render("empty.html", spans=spans)
    return _page(
        "actions.html",
        "/",
        selection,
        actions=actions,
        findings=rows(connection, "FROM selected_findings"),
        has_more=has_more,
        is_everything=is_everything,
        first=(selection.page - 1) * ACTIONS_PER_PAGE + 1,
        activity=activity(connection, "FROM selected_actions", {}, filters) if is_everything else None,
    )


def _findings(connection: Connection, selection: Selection, filters: Filters) -> web.Response:
    has_more = _narrow(connection, filters, selection.page, ACTIONS_PER_PAGE_OF_FINDINGS)
    return _page(
        "findings.html",
        "/findings",
        selection,
        findings=rows(connection, "FROM selected_findings"),
        has_more=has_more,
        first=(selection.page - 1) * ACTIONS_PER_PAGE_OF_FINDINGS + 1,
        looked_at=column(connection, "SELECT count(*) FROM selected_actions")[0],
    )


def _activity(connection: Connection, selection: Selection, filters: Filters) -> web.Response:
    counted = activity(connection, *request_arrivals(connection, filters), filters)
    return render("activity.html", activity=counted, selection=selection, is_everything=False)


def _find(connection: Connection, text: str) -> str:
    """The address of what an id names, or else of the actions with such a host, credential, tool or path."""
    try:
        subject = resolve(connection, text)
        return url(f"/{subject.kind}", id=subject.id)
    except UnknownIdError as error:
        not_an_id = str(error)
    for guess in _guesses(text):
        narrow_to_actions(connection, Filters(**guess), 1)
        if found := column(connection, "SELECT class FROM selected_actions"):
            return url("/", **guess, model_calls=int(found == ["model_call"]))
    raise UnknownIdError(f"{not_an_id}, and no action has such a host, credential, tool or path")


def _guesses(text: str) -> list[dict[str, Any]]:
    if text.startswith("/"):
        return [{"path": text}]
    address = re.match(r"(?:https?://)?(?:[^/?#]*@)?([^/?#]*)(/[^?#]+)?", text)
    place = {"host": address[1], "path": address[2]} if address and "/" in text else {"host": f"*{text}*"}
    return [place, *({name: f"*{text}*"} for name in ("credential", "tool"))]
