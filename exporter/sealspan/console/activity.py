"""Counts by time of arrival, for the chart above the actions."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Any

from sealspan.lake.connection import Connection
from sealspan.lake.graph import Filters

_MOST_BARS, _FEWEST_BARS = 120, 30
_HOUR, _DAY = 3600, 86400
_STEPS = {
    1: "second",
    5: "5 seconds",
    15: "15 seconds",
    60: "minute",
    300: "5 minutes",
    900: "15 minutes",
    _HOUR: "hour",
    3 * _HOUR: "3 hours",
    12 * _HOUR: "12 hours",
    _DAY: "day",
    7 * _DAY: "week",
    30 * _DAY: "30 days",
    365 * _DAY: "365 days",
}
_EPOCH = datetime.fromtimestamp(0, UTC)


@dataclass(frozen=True)
class Bar:
    since: datetime
    until: datetime
    count: int


@dataclass(frozen=True)
class Activity:
    bars: list[Bar]
    step: str


def activity(connection: Connection, source: str, parameters: dict[str, Any], filters: Filters) -> Activity | None:
    """`source` is a query with one `received_at` for each thing to count."""
    second = "epoch_us(received_at) // 1000000"
    seconds = f"CREATE TEMP TABLE seconds AS SELECT {second} AS second, count(*) AS count FROM ({source}) GROUP BY ALL"
    [(first, last)] = (
        connection.execute(seconds, parameters).execute("SELECT min(second), max(second) FROM seconds").fetchall()
    )
    if first is None:
        return None
    # Quiet time that was asked about is part of the answer.
    now = datetime.now(UTC)
    if filters.since:
        first = min(first, max(int(filters.since.timestamp()), 0))
        last = max(last, int(min(filters.until or now, now).timestamp()) - 1)
    step = next((step for step in _STEPS if last - first < step * _MOST_BARS), max(_STEPS))
    counts = dict(connection.execute(f"SELECT second // {step}, sum(count) FROM seconds GROUP BY ALL").fetchall())
    length, end = timedelta(seconds=step), last // step + 1
    places = range(min(first // step, end - _FEWEST_BARS), end)
    bars = [Bar(_EPOCH + place * length, _EPOCH + (place + 1) * length, counts.get(place, 0)) for place in places]
    return Activity(bars, _STEPS[step])
