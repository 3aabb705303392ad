"""Where an attempt comes from: its place in the run, and the process that makes it."""

import getpass
import os
import socket

from opentelemetry import trace
from opentelemetry.trace import SpanContext

from sealspan import executor_pb2 as pb
from sealspan.boundary.operation import readable
from sealspan.boundary.tracing import Lineage


def describe_origin(span: SpanContext, parent: SpanContext, lineage: Lineage, plan_trace_id: str) -> pb.Origin:
    return pb.Origin(
        trace_id=f"{span.trace_id:032x}",
        span_id=f"{span.span_id:016x}",
        parent_span_id=f"{parent.span_id:016x}" if parent.is_valid else "",
        plan_trace_id=plan_trace_id,
        root_run_id=readable(lineage.run_id or ""),
        upstream_context_source=lineage.trust or "",
        tool_chain=map(readable, lineage.tool_chain),
        service=readable(_service_name()),
        process=readable(process_identity()),
    )


def process_identity() -> str:
    try:
        user = getpass.getuser()
    except KeyError, OSError:  # A container's user often has no name.
        user = f"uid {os.getuid()}"
    return f"{user} on {socket.gethostname()}, pid {os.getpid()}"


def _service_name() -> str:
    resource = getattr(trace.get_tracer_provider(), "resource", None)  # Only the SDK's provider has one.
    return str(resource.attributes.get("service.name", "")) if resource else os.environ.get("OTEL_SERVICE_NAME", "")
