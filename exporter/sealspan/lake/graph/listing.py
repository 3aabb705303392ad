"""Narrows a connection to the actions, or the findings, that meet some filters."""

import re
from dataclasses import replace
from typing import Any

from sealspan.lake.connection import Connection
from sealspan.lake.graph.filters import Filters
from sealspan.lake.graph.rows import (
    among,
    column,
    evaluate,
    evaluate_alone,
    load,
    stored,
    traces_where,
    widen,
    with_downstream,
)
from sealspan.lake.graph.subjects import Subject, resolve, traces_of

NEWEST_FIRST = "received_at DESC, started_at DESC, action_id, owner"
_RECORDS_PER_ACTION = 4
_WIDENING = 8
_NEWEST_PART = 16


def narrow_to_actions(connection: Connection, filters: Filters, limit: int | None = None, offset: int = 0) -> None:
    """Afterwards `selected_actions` holds the rows of `actions` that meet the filters, newest first."""
    filters = _with_whole_run_id(connection, filters)
    candidates, parameters = _candidates(connection, filters)
    # For one page, start with the newest records, and take more until the page is full.
    wanted = None if limit is None else offset + limit
    records = None if wanted is None else max(wanted, 1) * _RECORDS_PER_ACTION
    # A filter reads each record's body, so for a page the newest part of the store is tried before the whole.
    searched_from = None if records is None else _start_of_newest_part(connection, filters)
    _find_candidates(connection, candidates, parameters, searched_from)
    while True:
        cutoff = None if records is None else _arrival_of_nth_newest(connection, records)
        if cutoff is None and searched_from is not None:
            _find_candidates(connection, candidates, parameters, searched_from := None)
            continue
        recent = _arrived_since(cutoff)
        found = f"(FROM found_records WHERE {recent})"
        if cutoff is None and replace(filters, model_calls=True) == Filters():
            widen(connection)
        else:
            load(connection, column(connection, f"SELECT DISTINCT trace_id FROM {found}"))
        evaluate(connection, "actions")
        matching = f"FROM actions SEMI JOIN {found} USING (action_id) WHERE {recent} AND {filters.on_action()}"
        values = filters.parameters(matching)
        if not records or cutoff is None or column(connection, f"SELECT count(*) {matching}", values)[0] >= wanted:
            break
        records *= _WIDENING
    connection.execute(
        f"CREATE TEMP TABLE selected_actions AS {matching} ORDER BY {NEWEST_FIRST} LIMIT $limit OFFSET $offset",
        values | {"limit": limit, "offset": offset},
    )


def narrow_to_page(connection: Connection, filters: Filters, size: int, offset: int) -> bool:
    """The same for one page. Say whether there are older actions."""
    narrow_to_actions(connection, filters, size + 1, offset)
    return bool(column(connection, f"DELETE FROM selected_actions WHERE rowid >= {size:d}")[0])


def count_candidates(connection: Connection, filters: Filters) -> int:
    """How many records belong to actions that may meet the filters."""
    records, parameters = _candidates(connection, _with_whole_run_id(connection, filters))
    return int(column(connection, f"SELECT count(*) FROM ({records})", parameters)[0])


def keep_findings(connection: Connection, condition: str, parameters: dict[str, Any]) -> None:
    """Choose before folding, so that a shared blind spot names and counts only the actions asked about."""
    evaluate(connection, "all_findings")
    connection.execute(f"DELETE FROM temp.all_findings WHERE ({condition}) IS NOT TRUE", parameters)
    fold_findings(connection)


def fold_findings(connection: Connection) -> None:
    """From the temporary table `all_findings` to `selected_findings`."""
    evaluate_alone(connection, "findings")
    connection.execute(
        "CREATE TEMP TABLE selected_findings AS FROM findings "
        "ORDER BY severity DESC, received_at DESC, kind, action_id, owner, trace_id, span_id"
    )


def request_arrivals(connection: Connection, filters: Filters) -> tuple[str, dict[str, Any]]:
    """A query for when each request arrived. It reads no spans, and so cannot filter by tool, state or class."""
    filters = _with_whole_run_id(connection, replace(filters, tool=None, states=()))
    records, parameters = _candidates(connection, filters)
    return f"SELECT min(received_at) AS received_at FROM ({records}) GROUP BY action_id", parameters


def _with_whole_run_id(connection: Connection, filters: Filters) -> Filters:
    return filters if filters.run is None else replace(filters, run=resolve(connection, filters.run, "run").id)


def _candidates(connection: Connection, filters: Filters) -> tuple[str, dict[str, Any]]:
    """A query for the records whose actions may meet the filters. It reads no spans unless it must."""
    evaluate(connection, "action_id_of")
    records = f"""(
        SELECT
            CASE WHEN action_id IS NULL THEN action_id_of(NULL, trace_id, body ->> '$.span_id') ELSE action_id END
                AS action_id,
            trace_id, received_at, body,
            body ->> '$.action.host' AS host, body ->> '$.action.port' AS port,
            body ->> '$.action.path_template' AS path_template, body ->> '$.action.credential_ref' AS credential_ref
        FROM {stored(connection, "record_rows")}
        WHERE kind = 'action' AND trace_id IS NOT NULL)"""
    # A sender may leave a field out of one record of an action, and give it in another.
    conditions = [filters.arrival()] + [
        f"({condition} OR ({name} IS NULL AND (body ->> '$.evidence') = 'declared'))"
        for name, condition in filters.on_target().items()
    ]
    parameters: dict[str, Any] = {}
    if (traces := _possible_traces(connection, filters)) is not None:
        in_traces, parameters = among("trace_id", traces)
        conditions.append(f"action_id IN (SELECT action_id FROM {records} WHERE {in_traces})")
    if filters.states and not filters.since:
        state = "coalesce(body ->> '$.outcome.state', 'unknown')"
        conditions.append(f"action_id IN (SELECT action_id FROM {records} WHERE {state} IN $states)")
    query = f"SELECT action_id, trace_id, received_at FROM {records} WHERE {' AND '.join(conditions)}"
    return query, parameters | filters.parameters(query)


def _possible_traces(connection: Connection, filters: Filters) -> set[str] | None:
    """The traces that a filter by run or tool allows, unless it is cheaper to look at all."""
    if filters.run is not None:
        return traces_of(connection, Subject("run", filters.run))
    # Such characters read the same in JSON text.
    word = max(re.findall(r"[\w./ -]+", filters.tool or "", re.ASCII), key=len, default="")
    if filters.since or not word:
        return None
    naming = traces_where(
        connection, "span_rows", "contains(attributes, $word) OR contains(name, $word)", {"word": word}
    )
    recorded = traces_where(connection, "record_rows", "contains(body, $word)", {"word": word})
    return with_downstream(connection, naming) | recorded


def _start_of_newest_part(connection: Connection, filters: Filters) -> int | None:
    first, last = "epoch_us(min(received_at))", "epoch_us(max(received_at))"
    records = f"{stored(connection, 'record_rows')} WHERE {filters.arrival()}"
    query = f"SELECT {last} - ({last} - {first}) // {_NEWEST_PART} FROM {records}"
    start: int | None = column(connection, query, filters.parameters(query))[0]
    return start


def _find_candidates(connection: Connection, records: str, parameters: dict[str, Any], since: int | None) -> None:
    query = f"CREATE OR REPLACE TEMP TABLE found_records AS FROM ({records}) WHERE {_arrived_since(since)}"
    connection.execute(query, parameters)


def _arrived_since(micros: int | None) -> str:
    return "true" if micros is None else f"received_at >= make_timestamptz({micros:d})"


def _arrival_of_nth_newest(connection: Connection, n: int) -> int | None:
    query = f"SELECT epoch_us(received_at) FROM found_records ORDER BY received_at DESC LIMIT 1 OFFSET {n:d}"
    return next(iter(column(connection, query)), None)
