"""OTLP protobuf bytes to messages, and encoded attributes to Python values."""

from collections.abc import Sequence

from google.protobuf.message import DecodeError

from sealspan_processors import otlp_view_pb2 as otlp
from sealspan_processors.errors import MalformedRequestError
from sealspan_processors.span import Attribute, Value, marker

MAX_NESTING = 24
UNREADABLE = marker("unreadable")


def decode_request(body: bytes) -> otlp.Request:
    try:
        return otlp.Request.FromString(body)
    except DecodeError:
        raise MalformedRequestError("the body is not an OTLP ExportTraceServiceRequest in protobuf") from None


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
    try:
        pair = otlp.KeyValue.FromString(raw)
        return decode_text(pair.key), _value(pair.value, MAX_NESTING)
    except DecodeError:
        pass
    try:
        return decode_text(otlp.KeyOnly.FromString(raw).key), UNREADABLE
    except DecodeError:
        return UNREADABLE, UNREADABLE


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
