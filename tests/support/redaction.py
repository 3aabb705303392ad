"""Runs requests through the real pipeline and shows what would be stored."""

import json

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue

from sealspan_processors.decode import decode_request
from sealspan_processors.infer import InferenceRules
from sealspan_processors.otlp_json import decode_json_request
from sealspan_processors.pipeline import Pipeline
from sealspan_processors.redact import RedactionRules, Redactor
from sealspan_processors.span import encode_span

DIGEST_KEY = bytes(range(32))


def redactor(**rules):
    return Redactor(RedactionRules(**rules), DIGEST_KEY)


def any_value(value):
    if isinstance(value, list):
        return AnyValue(array_value={"values": list(map(any_value, value))})
    if isinstance(value, dict):
        return AnyValue(kvlist_value={"values": key_values(value)})
    fields = {str: "string", bool: "bool", int: "int", float: "double", bytes: "bytes"}
    return AnyValue() if value is None else AnyValue(**{f"{fields[type(value)]}_value": value})


def key_values(attributes):
    return [KeyValue(key=key, value=any_value(value)) for key, value in attributes.items()]


def request_of(attributes=None, name="work", message="", events=(), **fields):
    """A request of one span. `events` are pairs of a name and attributes."""
    request = ExportTraceServiceRequest()
    spans = request.resource_spans.add().scope_spans.add().spans
    span = spans.add(trace_id=b"t" * 16, span_id=b"s" * 8, name=name, status={"message": message}, **fields)
    span.attributes.extend(key_values(attributes or {}))
    for event_name, event_attributes in events:
        span.events.add(name=event_name, attributes=key_values(event_attributes))
    return request


def stored_spans(source, **rules):
    """`source` is a request or the path of one."""
    if isinstance(source, ExportTraceServiceRequest):
        request = decode_request(source.SerializeToString())
    else:
        request = (decode_json_request if source.suffix == ".json" else decode_request)(source.read_bytes())
    return Pipeline(redactor(**rules), InferenceRules()).process(request, "local").spans


def stored_span(*arguments, **fields):
    (span,) = stored_spans(request_of(*arguments, **fields))
    return span


def stored_attributes(attributes, **rules):
    (span,) = stored_spans(request_of(attributes), **rules)
    return json.loads(span.attributes)


def stored_text(spans):
    return "\n".join(encode_span(span).decode() for span in spans)
