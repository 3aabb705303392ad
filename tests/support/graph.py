"""Writes traces as nested outlines, stores them, and reads the graph's views."""

import itertools
import time
from collections import defaultdict
from dataclasses import dataclass, field

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from sealspan.lake.connection import connect_rows
from sealspan.lake.graph import evaluate
from sealspan.receiver.access import Caller
from sealspan.receiver.ingest import Ingest
from tests.support import otlp

INTERNAL, SERVER, CLIENT, PRODUCER, CONSUMER = range(1, 6)
LONG_AGO = 1_700_000_000
VOUCHING = "gateway"
"""The one reporter that has the right `vouch`."""

_numbers = itertools.count(0x1000)


@dataclass
class Work:
    """A span. Trace, service and reporter are its parent's unless given; spans start in the order they are written."""

    name: str = "work"
    attributes: dict = field(default_factory=dict)
    kind: int = INTERNAL
    library: str = "app"
    service: str | None = None
    reporter: str | None = None
    remote: bool = False
    failed: bool = False
    links: tuple = ()
    dropped: int = 0
    recent: bool = False
    start: int | None = None
    parent: int | None = None
    trace: int | None = None
    id: int = field(default_factory=lambda: next(_numbers))
    children: tuple = ()

    def __call__(self, *children):
        self.children += children
        return self

    @property
    def span_id(self):
        return otlp.span_hex(self.id)

    @property
    def trace_id(self):
        return otlp.trace_hex(self.trace)


def nested(*spans):
    """Each under the one before it."""
    for parent, child in itertools.pairwise(spans):
        parent(child)
    return spans[0]


def tool(name, attributes=None, **fields):
    said = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    return Work(f"execute_tool {name}", said | (attributes or {}), **fields)


def mcp_client(name, method="tools/call", **fields):
    return Work(f"MCP send {method} {name}".strip(), {"mcp.method.name": method}, CLIENT, "mcp-python-sdk", **fields)


def mcp_server(name, attributes=None, *, service="tools", library="mcp-python-sdk", remote=True, **fields):
    said = {"mcp.method.name": "tools/call", "gen_ai.tool.name": name} | (attributes or {})
    return Work(f"tools/call {name}", said, SERVER, library, service, remote=remote, **fields)


def http(url="https://deploy.example/v1/releases", method="POST", status=200, *, client="httpx", **fields):
    """A stock client span. For a request with no answer, `status` is the error's type."""
    outcome = {"error.type": status} if isinstance(status, str) else {"http.response.status_code": status}
    said = {"http.request.method": method, "url.full": url} | outcome
    return Work(method, said, CLIENT, f"opentelemetry.instrumentation.{client}", **fields)


def declared(action_id, state="completed", attributes=None, **fields):
    said = {
        "edge_type": "external_action",
        "action.action_id": action_id,
        "action.method": "POST",
        "action.host": "deploy.example",
        "action.port": 443,
        "outcome.state": state,
    } | (attributes or {})
    return Work("POST", {key: value for key, value in said.items() if value is not None}, CLIENT, **fields)


def approval(action_id, decision="approved", attributes=None, **fields):
    said = {"approval.action_id": action_id, "approval.decision": decision, "approval.approver": "release-approver"}
    return Work("approval", said | (attributes or {}), **fields)


def flatten(*roots):
    spans = []
    for root in roots:
        root.trace, root.service = root.trace or next(_numbers), root.service or "agent"
        root.reporter = root.reporter or "local"
        waiting = [root]
        while waiting:
            spans.append(work := waiting.pop())
            for child in work.children:
                child.trace, child.parent = work.trace, work.id
                child.service, child.reporter = child.service or work.service, child.reporter or work.reporter
            waiting += reversed(work.children)
    return spans


def deliver(store, spans):
    requests = defaultdict(ExportTraceServiceRequest)
    for work in spans:
        milliseconds = work.id if work.start is None else work.start
        start = time.time_ns() if work.recent else LONG_AGO * 10**9 + milliseconds * 10**6
        span = otlp.span(
            work.name,
            work.attributes,
            trace=work.trace,
            id=work.id,
            parent=work.parent,
            kind=work.kind,
            flags=0x300 if work.remote else 0x100,
            status={"code": 2 if work.failed else 0},
            links=[{"trace_id": to.trace.to_bytes(16), "span_id": to.id.to_bytes(8)} for to in work.links],
            dropped_attributes_count=work.dropped,
            start_time_unix_nano=start,
            end_time_unix_nano=start + 1000,
        )
        requests[work.reporter].resource_spans.add(
            resource={"attributes": otlp.key_values({"service.name": work.service})},
            scope_spans=[{"scope": {"name": work.library}, "spans": [span]}],
        )
    for reporter, request in requests.items():
        rights = frozenset({"send", "vouch"} if reporter == VOUCHING else {"send"})
        Ingest(store).export(request.SerializeToString(), "protobuf", Caller(reporter, rights))
    store.flush()


def store_of(data, *roots, config=None):
    with otlp.open_store(data, config) as store:
        deliver(store, flatten(*roots))
    return data


def rows(connection, query, *parameters):
    result = connection.execute(query, parameters)
    names = [column[0] for column in result.description]
    return [dict(zip(names, row, strict=True)) for row in result.fetchall()]


class Graph:
    """The views of a whole store, each worked out once."""

    def __init__(self, data):
        self.data, self.connection = data, connect_rows(data)

    def __call__(self, view, order="ALL", **equal):
        evaluate(self.connection, view)
        condition = " AND ".join(f"{name} = ?" for name in equal) or "true"
        return rows(self.connection, f"FROM {view} WHERE {condition} ORDER BY {order}", *equal.values())

    def one(self, view, **equal):
        [row] = self(view, **equal)
        return row
