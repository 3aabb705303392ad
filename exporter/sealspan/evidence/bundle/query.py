"""What to export, and the spans that it comes to."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from importlib.resources import files
from typing import Any

import pyarrow as pa

from sealspan.errors import SealspanError
from sealspan.lake.connection import Connection
from sealspan.lake.graph import Filters, Subject, evaluate, narrow_to_actions
from sealspan.lake.graph.rows import among, column, load, traces_where
from sealspan.lake.graph.subjects import traces_of
from sealspan.lake.sql import views_for

_HAS_ONE_LINK = "links IS NOT NULL AND json_array_length(links) = 1"
_OF_ACTIONS = """(trace_id, span_id) IN (
    SELECT (trace_id, span_id) FROM requests
    WHERE (action_id, owner) IN (SELECT (action_id, owner) FROM selected_actions)
        OR (repeat_of, repeat_owner) IN (SELECT (action_id, owner) FROM selected_actions))"""
_OF_SUBJECTS = {
    "run": "list_contains($run, run)",
    "trace": "list_contains($trace, trace_id)",
    "span": "list_contains($span, span_id)",
    "action": """(trace_id, span_id) IN (
        SELECT (trace_id, span_id) FROM requests
        WHERE list_contains($action, action_id) OR list_contains($action, repeat_of))""",
}


@dataclass(frozen=True)
class Query:
    """Runs, traces and actions by id; or the actions that meet a condition; or, with neither, a range of records."""

    subjects: tuple[Subject, ...] = ()
    where: str | None = None
    """An SQL condition on the view `actions`."""
    since: datetime | None = None
    until: datetime | None = None

    def __post_init__(self) -> None:
        if self.subjects and (self.where is not None or self.since or self.until):
            raise SealspanError("name runs, traces or actions, or else give a condition and times, but not both")
        if self.since and self.until and self.since >= self.until:
            raise SealspanError("--since must be earlier than --until")

    @property
    def is_range(self) -> bool:
        return not self.subjects and self.where is None

    def __str__(self) -> str:
        if self.subjects:
            return ", ".join(f"{subject.kind} {subject.id}" for subject in self.subjects)
        bounds = (("from", self.since), ("until", self.until))
        times = [f"{word} {moment.isoformat().replace('+00:00', 'Z')}" for word, moment in bounds if moment]
        return " ".join(["all records" if self.where is None else f"the actions where {self.where}", *times])


@dataclass(frozen=True)
class Chosen:
    traces: Collection[str]
    spans: pa.Table | None = None
    """The `trace_id`, `span_id` and `run` of each span to show. Without it, the traces are shown whole."""

    def in_traces(self) -> tuple[str, dict[str, Any]]:
        """An SQL condition on `trace_id`, with its parameters."""
        return among("trace_id", self.traces)


def choose_spans(lake: Connection, query: Query) -> Chosen:
    """The spans asked for, and those that lead to them."""
    if query.is_range:
        return Chosen(_traces_in_range(lake, query))
    is_end, values = (_to_subjects if query.subjects else _to_condition)(lake, query)
    evaluate(lake, "nodes", "edge_trust")
    walk = files(__package__).joinpath("causes.sql").read_text(encoding="utf-8").format(is_end=is_end)
    spans = lake.sql(walk, params=values).to_arrow_table()
    return Chosen(set(spans["trace_id"].to_pylist()), spans)


def _traces_in_range(lake: Connection, query: Query) -> set[str]:
    """A range belongs to no one run, and can be too large to walk span by span: it takes traces whole."""
    filters = Filters(since=query.since, until=query.until)
    arrived = f"kind = 'action' AND {filters.arrival()}"
    new = traces_where(lake, "record_rows", arrived, filters.parameters(arrived))
    traces: set[str] = set()
    while new:
        traces |= new
        in_traces, values = among("trace_id", new)
        causes = f"SELECT DISTINCT links ->> '$[0].trace_id' FROM span_rows WHERE {_HAS_ONE_LINK} AND {in_traces}"
        new = set(column(lake, causes, values)) - traces
    return traces


def _to_subjects(lake: Connection, query: Query) -> tuple[str, dict[str, Any]]:
    ids: dict[str, list[str]] = {}
    for subject in query.subjects:
        ids.setdefault(subject.kind, []).append(subject.id)
    load(lake, {trace for subject in query.subjects for trace in traces_of(lake, subject)})
    if "action" in ids:
        evaluate(lake, "requests")
    return " OR ".join(_OF_SUBJECTS[kind] for kind in ids), ids


def _to_condition(lake: Connection, query: Query) -> tuple[str, dict[str, Any]]:
    # The line break ends a comment that the condition may finish with.
    narrowing = f"DELETE FROM selected_actions AS actions WHERE ({query.where}\n) IS NOT TRUE"
    if len(lake.extract_statements(narrowing)) != 1:
        raise SealspanError("--where takes one SQL condition, such as \"host = 'deploy.example'\"")
    narrow_to_actions(lake, Filters(since=query.since, until=query.until))
    evaluate(lake, "requests", *views_for(query.where or ""))
    lake.execute(narrowing)
    return _OF_ACTIONS, {}
