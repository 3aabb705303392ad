"""Rows as Arrow columns."""

from collections.abc import Callable, Sequence
from typing import Self

import pyarrow as pa
from msgspec.structs import astuple

from sealspan_processors.span import Span

SPAN_FIELDS = pa.schema(
    {
        "trace_id": pa.string(),
        "span_id": pa.string(),
        "parent_span_id": pa.string(),
        "name": pa.string(),
        "kind": pa.int32(),
        "start_time_unix_nano": pa.uint64(),
        "end_time_unix_nano": pa.uint64(),
        "status_code": pa.int32(),
        "status_message": pa.string(),
        "flags": pa.int64(),
        "trace_state": pa.string(),
        "attributes": pa.string(),
        "events": pa.string(),
        "links": pa.string(),
        "dropped_attributes": pa.int64(),
        "dropped_events": pa.int64(),
        "dropped_links": pa.int64(),
        "root_run_id": pa.string(),
        "service": pa.string(),
        "resource": pa.string(),
        "resource_meta": pa.string(),
        "scope": pa.string(),
        "reporter": pa.string(),
        "redaction": pa.string(),
        "vouched": pa.bool_(),
    }
)
"""One column for each field of `Span`, in its order."""

_SPAN_TYPE = pa.struct(SPAN_FIELDS)
_WORTH_CONVERTING = 100


class Columns[Row, Part]:
    """Converts rows while they are still in the processor's cache, though not so few that the call costs more."""

    def __init__(self, convert: Callable[[Sequence[Row]], Part]) -> None:
        self._convert = convert
        self._parts: list[Part] = []
        self._waiting: list[Row] = []

    def add(self, rows: Sequence[Row]) -> None:
        self._waiting += rows
        if len(self._waiting) >= _WORTH_CONVERTING:
            self._convert_waiting()

    def extend(self, other: Self) -> None:
        if other._parts:
            self._convert_waiting()
            self._parts += other._parts
        self.add(other._waiting)

    def take_all(self) -> list[Part]:
        """Give up the converted rows, in order."""
        self._convert_waiting()
        parts, self._parts = self._parts, []
        return parts

    def _convert_waiting(self) -> None:
        if self._waiting:
            self._parts.append(self._convert(self._waiting))
            self._waiting = []


def span_columns() -> Columns[Span, pa.StructArray]:
    return Columns(lambda spans: pa.array(list(map(astuple, spans)), _SPAN_TYPE))
