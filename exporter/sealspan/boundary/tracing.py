"""Spans that keep their place in a run whatever the caller's flags say, and the lineage that travels with them."""

import contextlib
import secrets
from collections.abc import Iterator, Mapping, Sequence
from typing import Annotated, Any, Literal, Self

import msgspec
from opentelemetry import context as otel_context
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.trace import Link, NonRecordingSpan, Span, SpanContext, SpanKind, StatusCode, TraceFlags
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from sealspan.boundary.operation import readable

MAX_CHAIN_LENGTH = 64
MAX_NAME_LENGTH = 256

Trust = Literal["authenticated_mcp_client", "unverified_input"]
Name = Annotated[str, msgspec.Meta(max_length=MAX_NAME_LENGTH)]

_LINEAGE = otel_context.create_key("sealspan-lineage")
_W3C = TraceContextTextMapPropagator()


class Lineage(msgspec.Struct, frozen=True, omit_defaults=True):
    """What the code above us claims about itself. It goes into records, so it outlives lost and unsampled spans."""

    run_id: Name | None = None
    tool_chain: Annotated[tuple[Name, ...], msgspec.Meta(max_length=MAX_CHAIN_LENGTH)] = ()
    trust: Trust | None = None  # The weakest handoff on the way here.

    def calling(self, tool: str) -> Self:
        # A chain past the limit loses its middle: both ends say the most.
        outer = self.tool_chain[: MAX_CHAIN_LENGTH - 1]
        return msgspec.structs.replace(self, tool_chain=(*outer, tool[:MAX_NAME_LENGTH]))

    def crossing(self, trust: Trust) -> Self:
        return self if self.trust == "unverified_input" else msgspec.structs.replace(self, trust=trust)


def current_lineage(context: Context | None = None) -> Lineage:
    lineage = otel_context.get_value(_LINEAGE, context)
    return lineage if isinstance(lineage, Lineage) else Lineage()


def current_parent(context: Context | None = None) -> SpanContext:
    return trace.get_current_span(context).get_span_context()


def parse_traceparent(value: object) -> SpanContext:
    """An invalid context for anything but a well-formed traceparent."""
    return current_parent(_W3C.extract({"traceparent": value} if isinstance(value, str) else {}))


def format_traceparent(span: SpanContext) -> str:
    return f"00-{span.trace_id:032x}-{span.span_id:016x}-{span.trace_flags:02x}"


@contextlib.contextmanager
def attached(context: Context) -> Iterator[None]:
    token = otel_context.attach(context)
    try:
        yield
    finally:
        otel_context.detach(token)


@contextlib.contextmanager
def open_span(
    name: str,
    kind: SpanKind,
    attributes: Mapping[str, Any],
    *,
    parent: SpanContext,
    lineage: Lineage,
    links: Sequence[SpanContext] = (),
) -> Iterator[Span]:
    """A current span with an id of its own, even with no SDK set up. An invalid `parent` starts a new trace."""
    if parent.is_valid:
        flags = TraceFlags(parent.trace_flags | TraceFlags.SAMPLED)
        parent = SpanContext(parent.trace_id, parent.span_id, parent.is_remote, flags, parent.trace_state)
    # One string that an exporter cannot encode would cost its whole batch.
    given = {
        key: readable(value) if isinstance(value, str) else value
        for key, value in {**attributes, "root_run_id": lineage.run_id}.items()
        if value is not None
    }
    span = trace.get_tracer("sealspan").start_span(
        readable(name),
        trace.set_span_in_context(NonRecordingSpan(parent)),
        kind,
        given,
        [Link(link) for link in links if link.is_valid],
    )
    if span.get_span_context().span_id in (0, parent.span_id):
        span = _stand_in(parent)
    try:
        with attached(otel_context.set_value(_LINEAGE, lineage, trace.set_span_in_context(span))):
            yield span
    except BaseException as error:
        mark_failed(span, type(error).__name__)  # Only the type: messages quote URLs and arguments.
        raise
    finally:
        span.end()


def mark_failed(span: Span, error_type: str) -> None:
    span.set_attribute("error.type", error_type)
    span.set_status(StatusCode.ERROR)


def _stand_in(parent: SpanContext) -> Span:
    trace_id = parent.trace_id if parent.is_valid else secrets.randbits(128) | 1
    return NonRecordingSpan(SpanContext(trace_id, secrets.randbits(64) | 1, False, TraceFlags(TraceFlags.SAMPLED)))
