"""A span as it is stored: flat, redacted, with its nested parts as JSON text."""

import base64
import math
from typing import Any

import msgspec
import orjson

type Value = str | bool | int | float | bytes | list[Value] | dict[str, Value] | None
type Attribute = tuple[str, Value]
type JsonObject = dict[str, Any]

MARKER_PREFIX = "[REDACTED:"
KIND_CLIENT = 3
KIND_PRODUCER = 4
STATUS_ERROR = 2


def marker(rule: str) -> str:
    """What stands where a rule removed something. It never quotes the input."""
    return f"{MARKER_PREFIX}{rule}]"


class Span(msgspec.Struct, array_like=True, gc=False):
    """The order of these fields is part of format version 1: seals cover the encoded array."""

    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str
    kind: int
    start_time_unix_nano: int
    end_time_unix_nano: int
    status_code: int
    status_message: str | None
    flags: int
    trace_state: str | None
    attributes: str
    events: str | None
    links: str | None
    dropped_attributes: int
    dropped_events: int
    dropped_links: int
    root_run_id: str | None
    service: str | None
    resource: str
    resource_meta: str | None
    scope: str
    reporter: str
    redaction: str
    vouched: bool = False
    """Whether the reporter is trusted to say where the span's upstream context came from."""


encode_span = msgspec.json.Encoder().encode
decode_span = msgspec.json.Decoder(Span).decode
decode_lines = msgspec.json.Decoder(Span).decode_lines


def storable(value: Value) -> Any:
    """Give the two kinds of value that JSON lacks a form that keeps their type."""
    if isinstance(value, bytes):
        return {"$bytes": base64.b64encode(value).decode()}
    if isinstance(value, float) and not math.isfinite(value):
        return {"$double": "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"}
    if isinstance(value, list):
        return [storable(member) for member in value]
    if isinstance(value, dict):
        return {key: storable(member) for key, member in value.items()}
    return value


def json_text(value: Any) -> str:
    return orjson.dumps(value).decode()


def present(**fields: Any) -> JsonObject:
    """The fields that hold something."""
    return {name: value for name, value in fields.items() if value}
