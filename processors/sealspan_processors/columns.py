"""Spans as Arrow columns."""

from collections.abc import Sequence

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


class SpanColumns:
    """Converts spans while they are still in the processor's cache, though not so few that the call costs more."""

    def __init__(self) -> None:
        self._arrays: list[pa.StructArray] = []
        self._waiting: list[Span] = []

    def add(self, spans: Sequence[Span]) -> None:
        self._waiting += spans
        if len(self._waiting) >= _WORTH_CONVERTING:
            self._convert()

    def extend(self, other: "SpanColumns") -> None:
        if other._arrays:
            self._convert()
            self._arrays += other._arrays
        self.add(other._waiting)

    def take_all(self) -> list[pa.Array]:
        """Give up the spans, as one array for each of `SPAN_FIELDS`."""
        self._convert()
        arrays, self._arrays = self._arrays, []
        return list(pa.concat_arrays(arrays).flatten())

    def _convert(self) -> None:
        if self._waiting:
            self._arrays.append(pa.array(list(map(astuple, self._waiting)), _SPAN_TYPE))
            self._waiting = []
