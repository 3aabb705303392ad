"""The graph of a run, a trace, a span or an action, and its bundle."""

import asyncio
import re
import tempfile
from collections import defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, cast

import msgspec
from aiohttp import web

from sealspan.console.pages import PageError, render, url
from sealspan.console.queries import Queries
from sealspan.console.selection import page_number
from sealspan.evidence.bundle.export import export_bundle
from sealspan.evidence.bundle.query import Query
from sealspan.evidence.report import drawing
from sealspan.lake.connection import Connection
from sealspan.lake.graph import Explanation, Subject, evaluate, explain_selected, narrow_to_subject, resolve
from sealspan.lake.graph.explanation import Node
from sealspan.lake.graph.rows import column, rows
from sealspan.lake.graph.subjects import KINDS, Kind

ACTIONS_PER_PAGE = 500
MAX_DRAWN_SPANS = 5000

_PLACE = "row_number() OVER (ORDER BY started_at, action_id, owner) - 1"


class Runs:
    def __init__(self, queries: Queries) -> None:
        self._queries = queries
        self._exporting = asyncio.Lock()

    def routes(self) -> list[web.RouteDef]:
        kind = "{kind:" + "|".join(KINDS) + "}"
        return [web.get(f"/{kind}", self._graph), web.get(f"/{kind}/bundle", self._bundle, allow_head=False)]

    async def _graph(self, request: web.Request) -> web.Response:
        chosen = request.query.get("action")
        return await self._queries.run(
            partial(graph_page, asked=_asked(request), chosen=chosen, page=page_number(request))
        )

    async def _bundle(self, request: web.Request) -> web.Response:
        subject = await self._queries.run(partial(_subject, asked=_asked(request)))
        async with self._exporting:
            file, warnings = await asyncio.to_thread(_export, self._queries.data, subject)
        if warnings and "anyway" not in request.query:
            file.close()
            return render("incomplete.html", status=409, subject=subject, warnings=warnings)
        name = re.sub(r"[^A-Za-z0-9_-]", "-", subject.id[:80])
        disposition = {"Content-Disposition": f'attachment; filename="sealspan-{name}.zip"'}
        return web.Response(body=file, content_type="application/zip", headers=disposition)


def _asked(request: web.Request) -> Subject:
    if not (text := request.query.get("id")):
        raise PageError(400, "No id", "This address lacks its `id`. Search for one, or choose an action from the list.")
    return Subject(cast(Kind, request.match_info["kind"]), text)


def _subject(connection: Connection, asked: Subject) -> Subject:
    return resolve(connection, asked.id, asked.kind)


def _export(data: Path, subject: Subject) -> tuple[BinaryIO, Sequence[str]]:
    """The file has no name by the time that it is returned, so no copy outlives the download."""
    with tempfile.TemporaryDirectory(prefix="sealspan-") as folder:
        path = Path(folder) / "bundle.zip"
        exported = export_bundle(data, Query(subjects=(subject,)), path)
        return path.open("rb"), exported.warnings


def graph_page(connection: Connection, asked: Subject, chosen: str | None, page: int) -> web.Response:
    subject = _subject(connection, asked)
    narrow_to_subject(connection, subject)
    [total] = column(connection, "SELECT count(*) FROM selected_actions")
    pages = max(-(-total // ACTIONS_PER_PAGE), 1)
    paged = f"SELECT action_id, owner, ({_PLACE}) // {ACTIONS_PER_PAGE} + 1 AS page FROM selected_actions"
    of_chosen = column(connection, f"SELECT page FROM ({paged}) WHERE action_id = $id", {"id": chosen})
    page = min(of_chosen or [page, pages])
    elsewhere = f"SELECT (action_id, owner) FROM ({paged}) WHERE page <> {page:d}"
    connection.execute(f"DELETE FROM selected_actions WHERE (action_id, owner) IN ({elsewhere})")
    explanation = explain_selected(connection, subject)

    here = partial(url, f"/{subject.kind}", id=subject.id)
    link_of = {(step.trace_id, step.span_id): action for action in explanation.actions for step in action.steps}

    def link(node: Node) -> str | None:
        action = explanation.actions[node.actions[0]] if node.actions else link_of.get((node.trace_id, node.span_id))
        return here(action=action.action_id) if action else None

    drawn = msgspec.structs.replace(explanation, nodes=explanation.nodes[:MAX_DRAWN_SPANS])
    return render(
        "run.html",
        subject=subject,
        explanation=explanation,
        drawing=drawing.draw(drawn, link),
        not_drawn=len(explanation.nodes) - len(drawn.nodes),
        legend=drawing.legend(),
        records=_records(connection, explanation),
        chosen=chosen if of_chosen else next((action.action_id for action in explanation.actions), None),
        is_chosen_missing=bool(chosen and not of_chosen),
        here=here,
        total=total,
        page=page,
        pages=pages,
    )


def _records(connection: Connection, explanation: Explanation) -> list[list[dict[str, Any]]]:
    """The journal's records of each action, from the lake's copy."""
    evaluate(connection, "records")
    query = "SELECT shard, seq, kind, state, hash, received_at, action_id, body::VARCHAR AS body FROM records"
    by_place, requests = {}, defaultdict(list)
    for record in rows(connection, query):
        record["body"] = msgspec.json.format(record["body"] or "null")
        by_place[record["shard"], record["seq"]] = record
        if record["kind"] == "approval_request":
            requests[record["action_id"]].append((record["shard"], record["seq"]))
    found = []
    for action in explanation.actions:
        places = {(step.shard, seq) for step in action.steps for seq in step.records}
        places.update((approval.shard, approval.seq) for approval in action.approvals)
        places.update(requests[action.action_id] if action.evidence == "executor" else ())
        found.append(sorted((by_place[place] for place in places), key=lambda row: (row["received_at"], row["seq"])))
    return found
