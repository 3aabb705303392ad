"""Finds what an id names, and the actions that belong to it."""

import re
from typing import Literal, get_args

import msgspec

from sealspan.errors import SealspanError
from sealspan.lake.connection import Connection
from sealspan.lake.graph.rows import among, column, evaluate, load, stored, traces_where, with_downstream

Kind = Literal["action", "span", "trace", "run"]
KINDS: tuple[Kind, ...] = get_args(Kind)

SHORTEST_PREFIX = 4
_SHOWN_MATCHES = 5
_HEX_LENGTHS = {"span": 16, "trace": 32}
_ANONYMOUS = "action_id_of(action_id, trace_id, body ->> '$.span_id')"


class Subject(msgspec.Struct, frozen=True, order=True):
    kind: Kind
    id: str


class UnknownIdError(SealspanError):
    """The id names nothing in the store, or more than one thing."""


def resolve(connection: Connection, text: str, kind: Kind | None = None) -> Subject:
    """What a whole id, or the start of only one, names."""
    text, kinds = text.strip(), (kind,) if kind else KINDS
    if traceparent := re.fullmatch(r"00-([0-9a-f]{32})-[0-9a-f]{16}-[0-9a-f]{2}", text):
        text = traceparent[1]
    evaluate(connection, "action_id_of")
    found = [subject for each in kinds for subject in _matches(connection, each, text, whole=True)]
    if not found and len(text) >= SHORTEST_PREFIX:
        found = [subject for each in kinds for subject in _matches(connection, each, text, whole=False)]
    # A run that has no name of its own goes by its trace's id.
    traces = {subject.id for subject in found if subject.kind == "trace"}
    found = [subject for subject in found if not (subject.kind == "run" and subject.id in traces)]
    if not found:
        named = kind or "action, span, trace or run"
        raise UnknownIdError(f"no {named} in the store has the id {text!r}{_why_unknown(connection, text)}")
    if len(found) > 1:
        listed = ", ".join(f"{subject.kind} {subject.id!r}" for subject in found[:_SHOWN_MATCHES])
        raise UnknownIdError(f"{text!r} could mean {listed}: give more of the id, or say which kind it is")
    return found[0]


def narrow_to_subject(connection: Connection, subject: Subject) -> None:
    """Narrow to the subject's rows. `selected_actions` then holds its rows of `actions`.

    Those of a span or a trace are the actions in it or below it, through links too.
    """
    load(connection, traces_of(connection, subject))
    evaluate(connection, "actions", "nodes")
    if subject.kind in ("action", "run"):
        belongs = f"{'action_id' if subject.kind == 'action' else 'root_run_id'} = $id"
    else:
        belongs = f"""(action_id, owner) IN (
            WITH RECURSIVE below AS (
                SELECT trace_id, span_id FROM nodes
                WHERE $id IN ({subject.kind}_id, cause_{subject.kind}_id)
                UNION
                SELECT nodes.trace_id, nodes.span_id FROM below
                JOIN nodes ON nodes.cause_trace_id = below.trace_id AND nodes.cause_span_id = below.span_id
            )
            SELECT (coalesce(repeat_of, action_id), if(repeat_of IS NULL, owner, repeat_owner))
            FROM requests SEMI JOIN below USING (trace_id, span_id))"""
    connection.execute(f"CREATE TEMP TABLE selected_actions AS FROM actions WHERE {belongs}", {"id": subject.id})


def traces_of(connection: Connection, subject: Subject) -> set[str]:
    """The traces that can hold the subject's actions."""
    traces: set[str] = set()
    for relation, expression, condition in _places(subject.kind, subject.id):
        if expression == "trace_id" and subject.kind == "trace":
            traces.add(subject.id)
        else:
            traces |= traces_where(connection, relation, f"{condition} AND {expression} = $id", {"id": subject.id})
    if subject.kind == "span" and not traces:
        traces = traces_where(connection, "record_rows", *among("(body ->> '$.span_id')", [subject.id]))
    return traces if subject.kind == "action" else with_downstream(connection, traces)


def _why_unknown(connection: Connection, text: str) -> str:
    if len(text) < SHORTEST_PREFIX:
        return f": give at least {SHORTEST_PREFIX} characters of a longer one"
    query = f"SELECT DISTINCT kind FROM {stored(connection, 'record_rows')} WHERE kind IN ('erasure', 'prune')"
    fates = ["erased" if kind == "erasure" else "pruned" for kind in sorted(column(connection, query))]
    return f": it may have been {' or '.join(fates)}" if fates else ""


def _matches(connection: Connection, kind: Kind, text: str, *, whole: bool) -> list[Subject]:
    if length := _HEX_LENGTHS.get(kind):
        text = text.lower()
        if not re.fullmatch("[0-9a-f]+", text) or len(text) > length or (whole and len(text) < length):
            return []
    places = _places(kind, text, whole=whole)
    if (
        kind == "span" and not whole
    ):  # An executor's span may never arrive. Looking in bodies is slow, so it comes last.
        places.append(("record_rows", "(body ->> '$.span_id')", "contains(body, $id)"))
    found: set[str] = set()
    for relation, expression, condition in places:
        test = f"{expression} = $id" if whole else f"starts_with({expression}, $id)"
        query = f"SELECT DISTINCT {expression} FROM {stored(connection, relation)} WHERE {condition} AND {test}"
        found.update(column(connection, f"{query} LIMIT {1 if whole else _SHOWN_MATCHES}", {"id": text}))
        if whole and found:
            break
    return [Subject(kind, value) for value in sorted(found)]


def _places(kind: Kind, text: str, *, whole: bool = True) -> list[tuple[str, str, str]]:
    """Where ids of a kind are stored: the relation, the expression, and a condition on the rows."""
    traces = [("record_rows", "trace_id", "true"), ("span_rows", "trace_id", "true")]
    match kind:
        case "action":
            anonymous = [("record_rows", _ANONYMOUS, "kind = 'action' AND action_id IS NULL")]
            return [("record_rows", "action_id", "true"), *(anonymous if text.startswith("anon_") else [])]
        case "span":
            return [("span_rows", "span_id", "true")]
        case "trace":
            return traces
        case "run":
            named = [("record_rows", "root_run_id", "true"), ("span_rows", "root_run_id", "true")]
            return named + traces if re.fullmatch("[0-9a-f]{32}" if whole else "[0-9a-f]+", text) else named
