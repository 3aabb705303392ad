"""Lists that may cover a whole store. The graph takes kilobytes a span, so it is worked out a period at a time."""

from collections.abc import Collection
from dataclasses import replace
from itertools import pairwise

from sealspan.lake.connection import Connection
from sealspan.lake.graph.filters import Filters
from sealspan.lake.graph.listing import NEWEST_FIRST, count_candidates, fold_findings, narrow_to_actions
from sealspan.lake.graph.rows import among, column, evaluate, load, stored, traces_where, widen

ROWS_AT_ONCE = 300_000
_LONGEST_PAGE = 10_000


def select_actions(connection: Connection, filters: Filters, limit: int | None = None, offset: int = 0) -> None:
    """Afterwards `selected_actions` holds the rows of `actions` that meet the filters, newest first."""
    is_page = limit is not None and offset + limit <= _LONGEST_PAGE
    if is_page or len(periods := _periods(connection, filters)) == 1:
        narrow_to_actions(connection, filters, limit, offset)
        return
    for period in periods:
        narrow_to_actions(connection, period)
        _gather(connection, "FROM selected_actions", {}, anew=period is periods[0])
    widen(connection)
    # An action with records in two periods was gathered twice.
    first_copies = "SELECT min(rowid) FROM gathered GROUP BY action_id, owner"
    connection.execute(
        f"CREATE TEMP TABLE selected_actions AS FROM gathered WHERE rowid IN ({first_copies}) "
        f"ORDER BY {NEWEST_FIRST} LIMIT $limit OFFSET $offset",
        {"limit": limit, "offset": offset},
    )
    connection.execute("DROP TABLE gathered")


def select_findings(connection: Connection, filters: Filters, kinds: Collection[str] = ()) -> None:
    """Afterwards `selected_findings` holds the rows of `findings` that meet the filters, warnings first."""
    of_kinds, parameters = among("kind", kinds) if kinds else ("true", {})
    for period in (periods := _periods(connection, filters)):
        if filters.names_actions():
            narrow_to_actions(connection, period)
            of_selected = "(action_id, owner) IN (SELECT (action_id, owner) FROM selected_actions)"
            wanted, values = f"{filters.arrival()} AND {of_selected}", filters.parameters(filters.arrival())
        else:
            _narrow_to_period(connection, period)
            wanted, values = period.arrival(), period.parameters(period.arrival())
        evaluate(connection, "all_findings")
        chosen = f"FROM all_findings WHERE {wanted} AND {of_kinds}"
        _gather(connection, chosen, values | parameters, anew=period is periods[0])
    widen(connection)
    connection.execute("CREATE TEMP TABLE all_findings AS SELECT DISTINCT * FROM gathered; DROP TABLE gathered")
    fold_findings(connection)


def _periods(connection: Connection, filters: Filters) -> list[Filters]:
    """The same filters for successive times, in each of which few enough rows are concerned."""
    spans, records = (
        f"SELECT received_at FROM {stored(connection, relation)} WHERE {filters.arrival()}"
        for relation in ("span_rows", "record_rows")
    )
    values = filters.parameters(spans)
    span_count, record_count = (column(connection, f"SELECT count(*) FROM ({q})", values)[0] for q in (spans, records))
    if (concerned := (total := span_count + record_count)) > ROWS_AT_ONCE and filters.names_actions():
        concerned = total * count_candidates(connection, filters) // max(record_count, 1)
    if concerned <= ROWS_AT_ONCE:
        return [filters]
    so_far = f"SELECT received_at, sum(count(*)) OVER (ORDER BY received_at) AS rows FROM ({spans} UNION ALL {records})"
    rows_a_period = ROWS_AT_ONCE * total // concerned
    query = f"SELECT min(received_at) FROM ({so_far} GROUP BY received_at) GROUP BY rows // {rows_a_period} ORDER BY 1"
    bounds = [filters.since, *column(connection, query, values)[1:], filters.until]
    return [replace(filters, since=since, until=until) for since, until in pairwise(bounds)]


def _narrow_to_period(connection: Connection, period: Filters) -> None:
    if not (period.since or period.until):
        widen(connection)
        return
    arrived = period.arrival(), period.parameters(period.arrival())
    load(
        connection, traces_where(connection, "record_rows", *arrived) | traces_where(connection, "span_rows", *arrived)
    )


def _gather(connection: Connection, query: str, values: dict[str, object], *, anew: bool) -> None:
    connection.execute(
        f"{'CREATE OR REPLACE TEMP TABLE gathered AS' if anew else 'INSERT INTO gathered'} {query}", values
    )
