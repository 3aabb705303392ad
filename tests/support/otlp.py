"""Builds OTLP requests, and stores from them."""

import itertools
from pathlib import Path

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.common.v1.common_pb2 import AnyValue, KeyValue
from opentelemetry.proto.trace.v1.trace_pb2 import Span

from sealspan.config import Config
from sealspan.layout import Layout
from sealspan.receiver.access import Caller
from sealspan.receiver.ingest import Ingest
from sealspan.receiver.store import Store

DATA = Path(__file__).parent.parent / "data"
CAPTURES = sorted(path for path in DATA.glob("captures/*/0*"))
CASES = sorted(DATA.glob("cases/c[0-9]*.json"))
LOCAL = Caller("local", frozenset({"send"}))
_ids = itertools.count(1 << 32)


def any_value(value):
    match value:
        case list():
            return AnyValue(array_value={"values": list(map(any_value, value))})
        case dict():
            return AnyValue(kvlist_value={"values": key_values(value)})
        case None:
            return AnyValue()
    kind = {str: "string", bool: "bool", int: "int", float: "double", bytes: "bytes"}[type(value)]
    return AnyValue(**{f"{kind}_value": value})


def key_values(attributes):
    return [KeyValue(key=key, value=any_value(value)) for key, value in attributes.items()]


def span(name="work", attributes=None, *, trace=1, id=None, parent=None, **fields):
    """Ids are small integers; `trace_hex` and `span_hex` give their stored form."""
    return Span(
        trace_id=trace.to_bytes(16),
        span_id=(next(_ids) if id is None else id).to_bytes(8),
        parent_span_id=parent.to_bytes(8) if parent else b"",
        name=name,
        attributes=key_values(attributes or {}),
        **{"start_time_unix_nano": 1_790_000_000 * 10**9, "end_time_unix_nano": 1_790_000_001 * 10**9, **fields},
    )


def action(action_id, attributes=None, **fields):
    declared = {
        "edge_type": "external_action",
        "action.action_id": action_id,
        "action.channel": "http",
        "action.method": "POST",
        "action.host": "deploy.example",
        "action.port": 443,
        "outcome.state": "completed",
    }
    return span("POST", declared | (attributes or {}), **{"kind": 3, **fields})


def trace_hex(number):
    return f"{number:032x}"


def span_hex(number):
    return f"{number:016x}"


def request(*spans, service="agent"):
    group = {"resource": {"attributes": key_values({"service.name": service})}, "scope_spans": [{"spans": spans}]}
    return ExportTraceServiceRequest(resource_spans=[group]).SerializeToString()


def send(store, *spans, caller=LOCAL):
    return Ingest(store).export(request(*spans), "protobuf", caller)


def open_store(data, config=None):
    return Store(Layout(data), config or Config())


def build_store(data, *bodies, config=None, caller=LOCAL):
    """Commit and flush each request in turn, in this process. Return the closed store's path."""
    with open_store(data, config) as store:
        ingest = Ingest(store)
        for body in bodies:
            ingest.export(body, "json" if body.startswith(b"{") else "protobuf", caller)
            store.flush()
    return data
