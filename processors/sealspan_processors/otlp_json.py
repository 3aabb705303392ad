"""OTLP/JSON to the same messages that the protobuf decoder gives.

Protobuf's own JSON parser is no use here: it reads hex ids as base64, fails a
whole request over one value, and is ten times slower.
"""

import base64
import re
from typing import Any

import msgspec
from google.protobuf.message import DecodeError

from sealspan_processors import otlp_view_pb2 as otlp
from sealspan_processors.decode import MAX_NESTING, UNREADABLE, check_parts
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
_BAD_VALUE = (ValueError, TypeError, KeyError, AttributeError, OverflowError, DecodeError)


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


def decode_json_request(body: bytes) -> otlp.Request:
    check_parts(body.count(b"{") // 2)  # An attribute is two objects.
    document = _parse(body)
    groups = document.resource_spans or []
    if document.resource_logs or document.resource_metrics:
        raise MalformedRequestError("sealspan accepts only traces, and this holds logs or metrics")
    if document.misspelt_resource_spans or any(g.misspelt_scope_spans or g.retired_scope_spans for g in groups):
        raise MalformedRequestError("OTLP/JSON lists spans under resourceSpans and scopeSpans, spelled exactly so")
    request, converter = otlp.Request(), _Converter()
    try:
        for group in groups:
            converter.add_group(request, group)
    except _BAD_VALUE:
        raise MalformedRequestError("a count in a resource or scope is out of range") from None
    return request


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
        self._encoded: dict[bytes, bytes] = {}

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
        target = request.resource_spans.add(
            resource=otlp.Resource(entity_refs=entities, **self._attributes(resource)),
            schema_url=_utf8(group.schema_url),
        )
        for scoped in group.scope_spans or ():
            scope = scoped.scope or _Scope()
            spans = target.scope_spans.add(
                scope=otlp.Scope(name=_utf8(scope.name), version=_utf8(scope.version), **self._attributes(scope)),
                schema_url=_utf8(scoped.schema_url),
            ).spans
            spans.extend(map(self._span, scoped.spans or ()))

    def _span(self, raw: msgspec.Raw) -> otlp.Span:
        try:
            span = _SPAN.decode(raw)
            return otlp.Span(
                parent_span_id=_id(span.parent_span_id),
                name=_utf8(span.name),
                kind=_enum(span.kind),
                start_time_unix_nano=span.start_time_unix_nano,
                end_time_unix_nano=span.end_time_unix_nano,
                events=map(self._event, span.events) if span.events else None,
                dropped_events_count=span.dropped_events_count,
                links=map(self._context, span.links) if span.links else None,
                dropped_links_count=span.dropped_links_count,
                status=_status(span.status) if span.status else None,
                **self._context(span),
            )
        except _BAD_VALUE:
            return otlp.Span()  # Without ids it is counted as rejected, like any invalid span.

    def _event(self, event: _Event) -> otlp.Event:
        return otlp.Event(time_unix_nano=event.time_unix_nano, name=_utf8(event.name), **self._attributes(event))

    def _context(self, link: _Link) -> dict[str, Any]:
        """The fields that a span and a link share."""
        return {
            "trace_id": _id(link.trace_id),
            "span_id": _id(link.span_id),
            "trace_state": _utf8(link.trace_state),
            "flags": link.flags,
            **self._attributes(link),
        }

    def _attributes(self, owner: _WithAttributes) -> dict[str, Any]:
        known = self._encoded
        encoded = [
            known.get(raw) or known.setdefault(raw, _attribute(raw)) for raw in map(bytes, owner.attributes or ())
        ]
        return {"attributes": encoded, "dropped_attributes_count": owner.dropped_attributes_count}


def _status(status: _Status) -> otlp.Status:
    return otlp.Status(message=_utf8(status.message), code=_enum(status.code))


def _attribute(raw: bytes) -> bytes:
    key = UNREADABLE.encode()
    try:
        pair = _PAIR.decode(raw)
        key = _utf8(pair.key)
        return otlp.KeyValue(key=key, value=_any_value(_VALUE.decode(pair.value), MAX_NESTING + 1)).SerializeToString()
    except _BAD_VALUE:
        return otlp.KeyValue(key=key, value={"string_value": UNREADABLE.encode()}).SerializeToString()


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
            case "bytesValue":  # Either base64 alphabet, with or without padding.
                padded = content + "=" * (-len(content) % 4)
                return {"bytes_value": base64.b64decode(padded, altchars="-_", validate=True)}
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


def _enum(value: int | str | None) -> int | None:
    if isinstance(value, str):
        return _ENUM_NAMES[value] if value in _ENUM_NAMES else int(value)
    return value
