"""Stored spans back to OTLP: the reverse of the walk in `redact.spans`, but for what it removed."""

import base64
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import Any

import orjson

from sealspan_processors import otlp_view_pb2 as otlp
from sealspan_processors.span import JsonObject, Span

_NOT_FINITE = ("NaN", "Infinity", "-Infinity")


def encode_request(spans: Iterable[Span]) -> bytes:
    """An ExportTraceServiceRequest in protobuf, with each resource and scope in it once."""
    request, attributes = otlp.Request(), _AttributeEncoder()

    @cache
    def resource_group(resource: str, meta: str | None) -> otlp.ResourceSpans:
        group = request.resource_spans.add()
        _fill_resource(group, attributes.encode(orjson.loads(resource)), orjson.loads(meta or "{}"))
        return group

    @cache
    def scope_group(resource: str, meta: str | None, scope: str) -> otlp.ScopeSpans:
        fields = orjson.loads(scope)
        return resource_group(resource, meta).scope_spans.add(
            scope=_texts(fields, "name", "version") | attributes.described(fields), **_texts(fields, "schema_url")
        )

    for span in spans:
        _add_span(scope_group(span.resource, span.resource_meta, span.scope), span, attributes)
    return request.SerializeToString()


class _AttributeEncoder:
    """Most attributes are text and recur, so each distinct one is encoded once."""

    def __init__(self) -> None:
        self._encode_text = cache(_encode_text)

    def encode(self, attributes: JsonObject) -> list[bytes]:
        return [
            self._encode_text(key, value) if type(value) is str else _pair(key, value).SerializeToString()
            for key, value in attributes.items()
        ]

    def described(self, fields: JsonObject) -> JsonObject:
        return {
            "attributes": self.encode(fields.get("attributes", {})),
            "dropped_attributes_count": fields.get("dropped_attributes"),
        }


def _fill_resource(group: otlp.ResourceSpans, attributes: list[bytes], meta: JsonObject) -> None:
    group.schema_url = meta.get("schema_url", "").encode()
    group.resource.attributes.extend(attributes)
    group.resource.dropped_attributes_count = meta.get("dropped_attributes", 0)
    for entity in meta.get("entity_refs", ()):
        keys = {name: list(map(str.encode, entity.get(name, ()))) for name in ("id_keys", "description_keys")}
        group.resource.entity_refs.add(**_texts(entity, "schema_url", "type"), **keys)


def _add_span(group: otlp.ScopeSpans, span: Span, attributes: _AttributeEncoder) -> None:
    message = group.spans.add(
        trace_id=bytes.fromhex(span.trace_id),
        span_id=bytes.fromhex(span.span_id),
        parent_span_id=bytes.fromhex(span.parent_span_id or ""),
        trace_state=(span.trace_state or "").encode(),
        name=span.name.encode(),
        kind=span.kind,
        start_time_unix_nano=span.start_time_unix_nano,
        end_time_unix_nano=span.end_time_unix_nano,
        attributes=attributes.encode(orjson.loads(span.attributes)),
        dropped_attributes_count=span.dropped_attributes,
        dropped_events_count=span.dropped_events,
        dropped_links_count=span.dropped_links,
        flags=span.flags,
    )
    message.status.code = span.status_code
    if span.status_message:
        message.status.message = span.status_message.encode()
    for event in orjson.loads(span.events) if span.events else ():
        message.events.add(
            time_unix_nano=event.get("time_unix_nano"), **_texts(event, "name"), **attributes.described(event)
        )
    for link in orjson.loads(span.links) if span.links else ():
        message.links.add(
            trace_id=bytes.fromhex(link.get("trace_id", "")),
            span_id=bytes.fromhex(link.get("span_id", "")),
            flags=link.get("flags"),
            **_texts(link, "trace_state"),
            **attributes.described(link),
        )


def _texts(fields: JsonObject, *names: str) -> JsonObject:
    return {name: fields[name].encode() for name in names if name in fields}


def _encode_text(key: str, text: str) -> bytes:
    pair = otlp.KeyValue(key=key.encode())
    pair.value.string_value = text.encode()
    return pair.SerializeToString()


def _pair(key: str, stored: Any) -> otlp.KeyValue:
    return otlp.KeyValue(key=key.encode(), value=_value(stored))


def _value(stored: Any) -> otlp.AnyValue:
    match stored:
        case str():
            return otlp.AnyValue(string_value=stored.encode())
        case bool():
            return otlp.AnyValue(bool_value=stored)
        case int():
            return otlp.AnyValue(int_value=stored)
        case float():
            return otlp.AnyValue(double_value=stored)
        case list():
            return otlp.AnyValue(array_value=otlp.ArrayValue(values=list(map(_value, stored))))
        case {"$double": str(name)} if len(stored) == 1 and name in _NOT_FINITE:
            return otlp.AnyValue(double_value=float(name))
        case {"$bytes": str(text)} if len(stored) == 1:
            with suppress(ValueError):  # Otherwise it is a sender's own map.
                return otlp.AnyValue(bytes_value=base64.b64decode(text, validate=True))
        case None:
            return otlp.AnyValue()
    return otlp.AnyValue(kvlist_value=otlp.KeyValueList(values=[_pair(*pair) for pair in stored.items()]))
