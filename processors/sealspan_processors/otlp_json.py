"""OTLP/JSON to the same messages that the protobuf decoder gives.

Protobuf's own JSON parser is no use here: it reads hex ids as base64, fails a
whole request over one value, and is ten times slower.
"""

import re
from functools import cache, partial
from typing import Any

import msgspec
from google.protobuf.message import DecodeError

from sealspan_processors import otlp_view_pb2 as otlp
from sealspan_processors.base64_digits import decode_either_alphabet
from sealspan_processors.decode import MAX_NESTING, UNREADABLE, Request, check_parts
from sealspan_processors.errors import MalformedRequestError

# Escaped backslashes and whole surrogate pairs match first, so that group 1 is a lone half.
_ESCAPES = re.compile(r"(?i)\\\\|\\ud[89ab]\w\w\\ud[c-f]\w\w|(\\ud[89a-f]\w\w)")
_SURROGATE = re.compile(r"\\u[dD]")
# Not JSON, but what Python's and some other encoders write for these values.
_BARE_NON_FINITE = re.compile(r'("doubleValue"\s{0,9}:\s{0,9})(NaN|-?Infinity)')
_ENUM_NAMES = {
    name: number
    for prefix, names in (
        ("SPAN_KIND_", ("UNSPECIFIED", "INTERNAL", "SERVER", "CLIENT", "PRODUCER", "CONSUMER")),
        ("STATUS_CODE_", ("UNSET", "OK", "ERROR")),
    )
    for number, name in enumerate(prefix + suffix for suffix in names)
}
# Decoding a value takes more stack than skipping it did, when the request was parsed.
_BAD_VALUE = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError, DecodeError)
_UNREADABLE_VALUE = {"string_value": UNREADABLE.encode()}
type _Described = otlp.Resource | otlp.Scope | otlp.Span | otlp.Event | otlp.Link


class _Message(msgspec.Struct, rename="camel", gc=False):
    """Any field may be null, which means the same as absent."""


class _WithAttributes(_Message):
    attributes: list[msgspec.Raw] | None = None
    dropped_attributes_count: int | None = None


class _Pair(_Message):
    """The value is parsed apart, so that a bad one does not take its key with it."""

    key: str | None = None
    value: msgspec.Raw = msgspec.Raw(b"null")


class _Event(_WithAttributes):
    time_unix_nano: int | None = None
    name: str | None = None


class _Link(_WithAttributes):
    trace_id: str | None = None
    span_id: str | None = None
    trace_state: str | None = None
    flags: int | None = None


class _Status(_Message):
    message: str | None = None
    code: int | str | None = None


class _Span(_Link):
    parent_span_id: str | None = None
    name: str | None = None
    kind: int | str | None = None
    start_time_unix_nano: int | None = None
    end_time_unix_nano: int | None = None
    events: list[_Event] | None = None
    dropped_events_count: int | None = None
    links: list[_Link] | None = None
    dropped_links_count: int | None = None
    status: _Status | None = None


class _Scope(_WithAttributes):
    name: str | None = None
    version: str | None = None


class _ScopeSpans(_Message):
    scope: _Scope | None = None
    spans: list[msgspec.Raw] | None = None
    schema_url: str | None = None


class _EntityRef(_Message):
    schema_url: str | None = None
    type: str | None = None
    id_keys: list[str] | None = None
    description_keys: list[str] | None = None


class _Resource(_WithAttributes):
    entity_refs: list[_EntityRef] | None = None


class _ResourceSpans(_Message):
    resource: _Resource | None = None
    scope_spans: list[_ScopeSpans] | None = None
    schema_url: str | None = None
    misspelt_scope_spans: msgspec.Raw = msgspec.field(name="scope_spans", default=msgspec.Raw())
    retired_scope_spans: msgspec.Raw = msgspec.field(name="instrumentationLibrarySpans", default=msgspec.Raw())


class _Request(_Message):
    resource_spans: list[_ResourceSpans] | None = None
    # Unknown fields are ignored, but ignoring these would acknowledge data and drop it.
    resource_logs: msgspec.Raw = msgspec.Raw()
    resource_metrics: msgspec.Raw = msgspec.Raw()
    misspelt_resource_spans: msgspec.Raw = msgspec.field(name="resource_spans", default=msgspec.Raw())


_REQUEST = msgspec.json.Decoder(_Request, strict=False)
_SPAN = msgspec.json.Decoder(_Span, strict=False)
_PAIR = msgspec.json.Decoder(_Pair)
_VALUE = msgspec.json.Decoder(float_hook=float)  # Reads 1e999 as infinity, where the default refuses it.


def decode_json_request(body: bytes) -> Request:
    check_parts(body.count(b"{") // 2)  # An attribute is two objects.
    document = _parse(body)
    groups = document.resource_spans or []
    if document.resource_logs or document.resource_metrics:
        raise MalformedRequestError("sealspan accepts only traces, and this holds logs or metrics")
    if document.misspelt_resource_spans or any(g.misspelt_scope_spans or g.retired_scope_spans for g in groups):
        raise MalformedRequestError("OTLP/JSON lists spans under resourceSpans and scopeSpans, spelled exactly so")
    if document.resource_spans is None and b'"traceId"' in body:
        raise MalformedRequestError("OTLP/JSON has resourceSpans at the top, and this holds its spans elsewhere")
    request, converter = otlp.Request(), _Converter()
    try:
        for group in groups:
            converter.add_group(request, group)
    except _BAD_VALUE:
        raise MalformedRequestError("a count in a resource or scope is out of range") from None
    return Request(request.resource_spans)


def _parse(body: bytes) -> _Request:
    text = body.decode("utf-8-sig", errors="replace")
    if _SURROGATE.search(text):
        text = _ESCAPES.sub(lambda match: "\ufffd" if match[1] else match[0], text)
    try:
        return _REQUEST.decode(_BARE_NON_FINITE.sub(r'\1"\2"', text))
    except msgspec.DecodeError as error:  # Its messages give a place and a type, never a value.
        raise MalformedRequestError(f"the body is not OTLP/JSON: {error}") from None
    except RecursionError:
        raise MalformedRequestError("the JSON is nested too deeply") from None


class _Converter:
    """Converts one request, each distinct attribute once."""

    def __init__(self) -> None:
        self._attribute = cache(partial(_attribute, otlp.KeyValue()))

    def add_group(self, request: otlp.Request, group: _ResourceSpans) -> None:
        resource = group.resource or _Resource()
        entities = [
            otlp.EntityRef(
                schema_url=_utf8(entity.schema_url),
                type=_utf8(entity.type),
                id_keys=map(_utf8, entity.id_keys or ()),
                description_keys=map(_utf8, entity.description_keys or ()),
            )
            for entity in resource.entity_refs or ()
        ]
        target = request.resource_spans.add(resource={"entity_refs": entities}, schema_url=_utf8(group.schema_url))
        self._fill_attributes(target.resource, resource)
        for scoped in group.scope_spans or ():
            scope = scoped.scope or _Scope()
            added = target.scope_spans.add(
                scope=otlp.Scope(name=_utf8(scope.name), version=_utf8(scope.version)),
                schema_url=_utf8(scoped.schema_url),
            )
            self._fill_attributes(added.scope, scope)
            spans = added.spans
            for raw in scoped.spans or ():
                message = spans.add()
                try:
                    self._fill_span(message, _SPAN.decode(raw))
                except _BAD_VALUE:
                    message.Clear()  # Without ids it is counted as rejected, like any invalid span.

    def _fill_span(self, message: otlp.Span, span: _Span) -> None:
        self._fill_link(message, span)
        message.parent_span_id = _id(span.parent_span_id)
        message.name = _utf8(span.name)
        message.kind = _enum(span.kind)
        message.start_time_unix_nano = span.start_time_unix_nano or 0
        message.end_time_unix_nano = span.end_time_unix_nano or 0
        if span.status and (span.status.code or span.status.message):
            message.status.code, message.status.message = _enum(span.status.code), _utf8(span.status.message)
        for event in span.events or ():
            self._fill_attributes(
                message.events.add(time_unix_nano=event.time_unix_nano, name=_utf8(event.name)), event
            )
        for link in span.links or ():
            self._fill_link(message.links.add(), link)
        if span.dropped_events_count:
            message.dropped_events_count = span.dropped_events_count
        if span.dropped_links_count:
            message.dropped_links_count = span.dropped_links_count

    def _fill_link(self, message: otlp.Span | otlp.Link, link: _Link) -> None:
        """The fields that a span and a link share."""
        message.trace_id, message.span_id = _id(link.trace_id), _id(link.span_id)
        if link.trace_state:
            message.trace_state = link.trace_state.encode()
        if link.flags:
            message.flags = link.flags
        self._fill_attributes(message, link)

    def _fill_attributes(self, message: _Described, owner: _WithAttributes) -> None:
        if owner.attributes:
            message.attributes.extend(map(self._attribute, map(bytes, owner.attributes)))
        if owner.dropped_attributes_count:
            message.dropped_attributes_count = owner.dropped_attributes_count


def _attribute(scratch: otlp.KeyValue, raw: bytes) -> bytes:
    """Text, which most values are, goes through a message that is used again: a new one costs three times as much."""
    key = UNREADABLE.encode()
    try:
        pair = _PAIR.decode(raw)
        key = _utf8(pair.key)
        value = _any_value(_VALUE.decode(pair.value), MAX_NESTING + 1)
    except _BAD_VALUE:
        value = _UNREADABLE_VALUE
    if "string_value" in value:
        scratch.key, scratch.value.string_value = key, value["string_value"]
        return scratch.SerializeToString()
    try:
        return otlp.KeyValue(key=key, value=value).SerializeToString()
    except _BAD_VALUE:
        return otlp.KeyValue(key=key, value=_UNREADABLE_VALUE).SerializeToString()


def _any_value(value: Any, levels_left: int) -> dict[str, Any]:
    for field, content in (value or {}).items():
        if content is None or levels_left < 0:
            continue
        match field:
            case "stringValue":
                return {"string_value": content.encode()}
            case "intValue":
                return {"int_value": msgspec.convert(content, int, strict=False)}
            case "boolValue":
                return {"bool_value": msgspec.convert(content, bool, strict=False)}
            case "doubleValue":
                return {"double_value": float(content)}
            case "bytesValue":
                return {"bytes_value": decode_either_alphabet(content)}
            case "arrayValue":
                members = content.get("values") or ()
                return {"array_value": {"values": [_any_value(member, levels_left - 1) for member in members]}}
            case "kvlistValue":
                pairs = [
                    {"key": _utf8(pair.get("key")), "value": _any_value(pair.get("value"), levels_left - 1)}
                    for pair in content.get("values") or ()
                ]
                return {"kvlist_value": {"values": pairs}}
    return {}


def _utf8(text: str | None) -> bytes:
    return text.encode() if text else b""


def _id(digits: str | None) -> bytes:
    try:
        return bytes.fromhex(digits or "")
    except ValueError:
        return b"?"  # No id has this length, so it is treated like any other invalid one.


def _enum(value: int | str | None) -> int:
    if isinstance(value, str):
        return _ENUM_NAMES[value] if value in _ENUM_NAMES else int(value)
    return value or 0
