"""OTLP protobuf bytes to messages, and encoded attributes to Python values."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec
from google.protobuf.message import DecodeError

from sealspan_processors import otlp_view_pb2 as otlp
from sealspan_processors.errors import MalformedRequestError, RequestTooLargeError
from sealspan_processors.span import Attribute, Value, marker

MAX_NESTING = 24
MAX_SPANS = 500_000
MAX_PARTS = 4_000_000
MAX_ATTRIBUTE_BYTES = 8 << 20
UNREADABLE = marker("unreadable")


class RareFields(msgspec.Struct, frozen=True):
    """Which of these any span may have. Reading an absent field from every span costs as much as a present one."""

    trace_state: bool = True
    events: bool = True
    links: bool = True
    flags: bool = True
    status_code: bool = True
    status_message: bool = True
    dropped: bool = True


class Request(NamedTuple):
    resource_spans: Sequence[otlp.ResourceSpans]
    has: RareFields = RareFields()


def decode_request(body: bytes) -> Request:
    try:
        if len(body) > 2 * MAX_SPANS:
            _check_counts(body)
        return Request(otlp.Request.FromString(body).resource_spans, _rare_fields_in(body))
    except DecodeError:
        raise MalformedRequestError("the body is not an OTLP ExportTraceServiceRequest in protobuf") from None


def _check_counts(body: bytes) -> None:
    """An empty message is two bytes on the wire and a hundred in memory, so count each level before parsing it."""
    members: Sequence[bytes] = otlp.Members.FromString(body).groups
    for _level in ("scopes", "spans"):
        if len(members) <= MAX_SPANS:
            members = otlp.Members.FromString(b"".join(members)).scopes_or_spans
    if len(members) > MAX_SPANS:
        raise RequestTooLargeError(f"the request holds more than {MAX_SPANS} spans: send smaller batches")
    parts = otlp.Members.FromString(b"".join(members))
    check_parts(len(parts.attributes) + len(parts.events) + len(parts.links))


def check_parts(count: int) -> None:
    if count > MAX_PARTS:
        raise RequestTooLargeError(f"the request holds more than {MAX_PARTS} attributes, events and links")


def _rare_fields_in(body: bytes) -> RareFields:
    merged = otlp.Outline.FromString(body).groups.scopes.spans
    has = merged.HasField
    return RareFields(
        trace_state=has("trace_state"),
        events=has("events"),
        links=has("links"),
        flags=has("flags"),
        status_code=merged.status.HasField("code"),
        status_message=merged.status.HasField("message"),
        dropped=has("dropped_attributes_count") or has("dropped_events_count") or has("dropped_links_count"),
    )


def decode_text(raw: bytes) -> str:
    return raw.decode("utf-8", "replace")


def decode_attributes(encoded: Sequence[bytes]) -> list[Attribute]:
    """Parse attributes in one call. A value that is broken or too deep costs only itself."""
    try:
        pairs = otlp.TextList.FromString(otlp.EncodedList(values=encoded).SerializeToString()).values
    except DecodeError:
        return list(map(_decode_alone, encoded))
    return [
        (pair.key, text) if (text := pair.value.string_value) else _decode_alone(raw)
        for pair, raw in zip(pairs, encoded, strict=True)
    ]


def _decode_alone(raw: bytes) -> Attribute:
    key = UNREADABLE
    try:
        key = decode_text(otlp.KeyOnly.FromString(raw).key)
        if len(raw) > MAX_ATTRIBUTE_BYTES:
            return key, marker("too-long")
        return key, _value(otlp.KeyValue.FromString(raw).value, MAX_NESTING)
    except DecodeError:
        return key, UNREADABLE


def _value(value: otlp.AnyValue, levels_left: int) -> Value:
    match value.WhichOneof("value"):
        case None:
            return None
        case "string_value":
            return decode_text(value.string_value)
        case "array_value" | "kvlist_value" if not levels_left:
            return marker("too-deep")
        case "array_value":
            return [_value(member, levels_left - 1) for member in value.array_value.values]
        case "kvlist_value":
            return {decode_text(pair.key): _value(pair.value, levels_left - 1) for pair in value.kvlist_value.values}
        case field:
            scalar: Value = getattr(value, field)
            return scalar
