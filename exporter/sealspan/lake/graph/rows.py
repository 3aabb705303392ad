"""Copies the rows that a question concerns into temporary tables, and runs the views on those alone.

The views' answer for a trace depends on the traces that it links to, on other records with its action ids, on the
approval policy, on erasures, and on MCP transport near it. `load` follows all of these, so a narrowed view agrees with
a whole one.
"""

from collections.abc import Collection
from typing import Any

import msgspec

from sealspan.lake.connection import Connection
from sealspan.lake.sql import view_definitions, with_dependencies

_ROWS = ("span_rows", "record_rows")
_READ_ONCE = ("span_roles", "spans", "records")
_FEW_IDS = 64
_MOST_CONSTANTS = 4096
_STRETCH_MICROSECONDS = 6 * 3600 * 10**6
_LINKED = "json_extract_string(links, '$[*].trace_id')"


def stored(connection: Connection, relation: str) -> str:
    """The name that reaches the whole store, past a temporary table that hides it."""
    return f'"{column(connection, "SELECT current_database()")[0]}".main.{relation}'


def column(connection: Connection, query: str, parameters: dict[str, Any] | None = None) -> list[Any]:
    return [row[0] for row in connection.execute(query, parameters).fetchall()]


def rows(connection: Connection, query: str) -> list[dict[str, Any]]:
    result = connection.execute(query)
    names = [described[0] for described in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


def among(expression: str, ids: Collection[str]) -> tuple[str, dict[str, Any]]:
    """A condition with its parameters. Constants let DuckDB skip row groups by statistics and Bloom filters."""
    if 0 < len(ids) <= _MOST_CONSTANTS:
        parameters = {f"id{place}": value for place, value in enumerate(ids)}
        test = f"{expression} IN ({', '.join('$' + name for name in parameters)})"
        return _while_scanning(test) if len(ids) <= _FEW_IDS else test, parameters
    listed = msgspec.json.encode(list(ids)).decode()
    return f"""{expression} IN (SELECT unnest(from_json($ids, '["VARCHAR"]')))""", {"ids": listed}


def _while_scanning(test: str) -> str:
    """DuckDB applies IN only after it has read every column. Wrapped, the test runs first, but skips no row group."""
    return f"({test} AND ({test}) IS TRUE)"


def traces_where(connection: Connection, relation: str, condition: str, parameters: dict[str, Any]) -> set[str]:
    query = f"SELECT DISTINCT trace_id FROM {stored(connection, relation)} WHERE {condition}"
    return set(column(connection, query, parameters)) - {None}


def with_downstream(connection: Connection, traces: Collection[str]) -> set[str]:
    """These traces, those that link to them, and so on."""
    found, new = set(traces), set(traces)
    while new:
        condition, parameters = among("cause", new)
        linking = f"SELECT trace_id, unnest({_LINKED}) AS cause FROM {stored(connection, 'span_rows')}"
        query = f"SELECT DISTINCT trace_id FROM ({linking} WHERE links IS NOT NULL) WHERE {condition}"
        new = set(column(connection, query, parameters)) - found
        found |= new
    return found


def widen(connection: Connection) -> None:
    """Undo any narrowing."""
    ours = {*_ROWS, *view_definitions(), "selected_actions", "selected_findings"}
    temporary = connection.execute(
        "SELECT 'VIEW', view_name FROM duckdb_views() WHERE temporary AND NOT internal "
        "UNION ALL SELECT 'TABLE', table_name FROM duckdb_tables() WHERE temporary"
    )
    for kind, name in temporary.fetchall():
        if name in ours:
            connection.execute(f"DROP {kind} temp.{name}")


def evaluate(connection: Connection, *views: str) -> None:
    """Make these views ready to query. Each is worked out once, into a temporary table."""
    for name in with_dependencies(views):
        evaluate_alone(connection, name)


def evaluate_alone(connection: Connection, name: str) -> None:
    kept_as = "TEMP VIEW IF NOT EXISTS" if name in _READ_ONCE else "TEMP TABLE IF NOT EXISTS"
    if name not in column(connection, "SELECT table_name FROM duckdb_tables() WHERE temporary"):
        definition = view_definitions()[name].replace("OR REPLACE VIEW", kept_as, 1)
        connection.execute(definition.replace("OR REPLACE MACRO", "TEMP MACRO IF NOT EXISTS", 1))


def load(connection: Connection, traces: Collection[str]) -> None:
    """Narrow the connection to these traces, and to everything on which the views' rows for them depend."""
    widen(connection)
    spans, records = (stored(connection, relation) for relation in _ROWS)
    connection.execute(f"CREATE TEMP TABLE span_rows AS FROM {spans} LIMIT 0")
    of_store, parameters = among("kind", ("policy", "prune", "erasure"))
    connection.execute(f"CREATE TEMP TABLE record_rows AS FROM {records} WHERE {of_store}", parameters)
    loaded: set[str] = set()
    known_actions: set[str] = set()
    new = set(traces)
    while new:
        for relation in _ROWS:
            _copy(connection, relation, new)
        loaded |= new

        actions = set(column(connection, "SELECT DISTINCT action_id FROM temp.record_rows")) - known_actions - {None}
        known_actions |= actions
        needed = traces_where(connection, "record_rows", *among("action_id", actions)) if actions else set()
        needed.update(column(connection, f"SELECT DISTINCT unnest({_LINKED}) FROM temp.span_rows"))
        new = (needed | _possible_transport(connection, new)) - loaded - {None}


def _copy(connection: Connection, relation: str, traces: Collection[str]) -> None:
    source = stored(connection, relation)
    condition, parameters = among("trace_id", traces)
    stretches = ["true"]
    if len(traces) > _FEW_IDS:
        # No statistics rule out so many ids. Look at the ids alone first, and read whole rows only where some are.
        stretches = [
            f"received_at BETWEEN make_timestamptz({first:d}) AND make_timestamptz({last:d})"
            for first, last in connection.execute(
                f"SELECT epoch_us(min(received_at)), epoch_us(max(received_at)) FROM {source} WHERE {condition} "
                f"GROUP BY epoch_us(received_at) // {_STRETCH_MICROSECONDS}",
                parameters,
            ).fetchall()
        ]
    for stretch in stretches:
        connection.execute(f"INSERT INTO temp.{relation} FROM {source} WHERE {stretch} AND {condition}", parameters)


def _possible_transport(connection: Connection, traces: Collection[str]) -> set[str]:
    """Traces that may show a request with no parent to be MCP transport. The view `requests` decides."""
    url = "json_extract_string(body, ['$.reporter', '$.service', '$.action.host', '$.action.path_template'])"
    stock = """kind = 'action' AND contains(body, '"evidence":"inferred"')"""
    has_parent = """contains(body, '"parent_span_id":')"""
    condition, parameters = among("trace_id", traces)
    lone = f"FROM temp.record_rows WHERE {stock} AND NOT {has_parent} AND {condition}"
    first, last = connection.execute(
        f"SELECT epoch_us(min(received_at) - INTERVAL 1 HOUR), epoch_us(max(received_at) + INTERVAL 1 HOUR) {lone}",
        parameters,
    ).fetchall()[0]
    if first is None:
        return set()
    near = "received_at BETWEEN make_timestamptz($first) AND make_timestamptz($last)"
    alike = f"{near} AND {stock} AND {has_parent} AND {url} IN (SELECT {url} {lone})"
    if not (found := traces_where(connection, "record_rows", alike, parameters | {"first": first, "last": last})):
        return set()
    condition, parameters = among("trace_id", found)
    mentions_mcp = "regexp_matches(concat(name, attributes, scope), '(?i)mcp|tools/call')"
    return traces_where(connection, "span_rows", f"{condition} AND {mentions_mcp}", parameters)
