"""Runs, and the calls by which one tool hands work to another."""

import contextlib
import functools
import inspect
import json
import secrets
from annotationlib import Format
from collections.abc import Callable, Iterator, Mapping
from typing import Any, cast, overload

import msgspec
from opentelemetry.trace import INVALID_SPAN_CONTEXT, Span, SpanKind

from sealspan.boundary.actions import outside_action
from sealspan.boundary.errors import BoundaryError
from sealspan.boundary.tracing import (
    MAX_NAME_LENGTH,
    Lineage,
    Trust,
    attached,
    current_lineage,
    current_parent,
    format_traceparent,
    open_span,
    parse_traceparent,
)

RUN_META_KEY = "io.sealspan/run"


@contextlib.contextmanager
def run(name: str, run_id: str | None = None) -> Iterator[str]:
    """Start an agent's run, and yield its id. Every action below it, in any process, carries that id."""
    run_id = run_id or f"run_{secrets.token_hex(8)}"
    if len(run_id) > MAX_NAME_LENGTH:
        raise BoundaryError(f"a run id has at most {MAX_NAME_LENGTH} characters")
    lineage = Lineage(run_id, trust=current_lineage().trust)
    with open_span(name, SpanKind.INTERNAL, {}, parent=current_parent(), lineage=lineage):
        yield run_id


def run_meta() -> dict[str, Any]:
    """The `_meta` entries that carry the run to an MCP server, for a client that takes no middleware."""
    return {RUN_META_KEY: msgspec.to_builtins(current_lineage())}


@overload
def local_call[**P, R](function: Callable[P, R], /) -> Callable[P, R]: ...


@overload
def local_call[**P, R](
    *, name: str | None = None, arguments: bool = False
) -> Callable[[Callable[P, R]], Callable[P, R]]: ...


def local_call(
    function: Callable[..., Any] | None = None, /, *, name: str | None = None, arguments: bool = False
) -> Callable[..., Any]:
    """Mark a function, plain or async, as a tool called in this process. `arguments` puts them on its span."""
    if function is None:
        return functools.partial(local_call, name=name, arguments=arguments)
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise BoundaryError("local_call cannot wrap a generator, whose body runs after the call has returned")
    # An annotation may name something that is defined later, or imported only for type checkers.
    tool, signature = name or function.__name__, inspect.signature(function, annotation_format=Format.FORWARDREF)

    def span(given: tuple[Any, ...], named: dict[str, Any]) -> contextlib.AbstractContextManager[Span]:
        return local_span(tool, signature.bind(*given, **named).arguments if arguments else None)

    @functools.wraps(function)
    def call(*given: Any, **named: Any) -> Any:
        with span(given, named):
            return function(*given, **named)

    @functools.wraps(function)
    async def call_async(*given: Any, **named: Any) -> Any:
        with span(given, named):
            return await function(*given, **named)

    return cast(Callable[..., Any], call_async if inspect.iscoroutinefunction(function) else call)


def local_span(tool: str, arguments: object) -> contextlib.AbstractContextManager[Span]:
    attributes, lineage = tool_attributes("local_call", tool, arguments), current_lineage().calling(tool)
    return open_span(f"execute_tool {tool}", SpanKind.INTERNAL, attributes, parent=current_parent(), lineage=lineage)


@contextlib.contextmanager
def protocol_call(tool: object, meta: Mapping[str, Any], peer: str | None, arguments: object) -> Iterator[Span]:
    """Serve one MCP tool call. `peer` names the caller if it authenticated.

    Anyone can write a traceparent. So an unknown caller's is kept only as a link, from a new trace.
    """
    name = tool[:MAX_NAME_LENGTH] if isinstance(tool, str) else "unknown"
    claimed = parse_traceparent(meta.get("traceparent"))
    trust: Trust = "authenticated_mcp_client" if peer else "unverified_input"
    attributes = {
        **tool_attributes("protocol_call", name, arguments),
        "mcp.method.name": "tools/call",
        "upstream_context_source": trust,
        "upstream.traceparent": format_traceparent(claimed) if claimed.is_valid else None,
        "upstream.handed_by": peer or _self_description(meta),
    }
    with (
        attached(outside_action()),
        open_span(
            f"tools/call {name}",
            SpanKind.SERVER,
            attributes,
            parent=claimed if peer else INVALID_SPAN_CONTEXT,
            links=() if peer else (claimed,),
            lineage=_claimed_lineage(meta).crossing(trust).calling(name),
        ) as span,
    ):
        yield span


def tool_attributes(edge_type: str, tool: str, arguments: object = None) -> dict[str, str | None]:
    return {
        "edge_type": edge_type,
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": tool,
        "gen_ai.tool.call.arguments": None if arguments is None else _as_json(arguments),
    }


def _as_json(arguments: object) -> str | None:
    try:
        # An object's repr may hold anything, so only its type is shown.
        return json.dumps(arguments, default=lambda value: f"<{type(value).__name__}>", skipkeys=True)
    except ValueError, RecursionError:
        return None


def _claimed_lineage(meta: Mapping[str, Any]) -> Lineage:
    try:
        return msgspec.convert(meta.get(RUN_META_KEY, {}), Lineage)
    except msgspec.ValidationError, UnicodeError:
        return Lineage(trust="unverified_input")


def _self_description(meta: Mapping[str, Any]) -> str:
    client = meta.get("io.modelcontextprotocol/clientInfo")
    name = client.get("name") if isinstance(client, Mapping) else None
    return f"unauthenticated: {name[:MAX_NAME_LENGTH]}" if isinstance(name, str) else "unauthenticated"
