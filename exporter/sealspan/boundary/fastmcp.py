"""Middleware for FastMCP servers. Its client takes none: pass `meta=run_meta()` to `call_tool`."""

from collections.abc import Callable
from typing import Any

from fastmcp.server.dependencies import fastmcp_request_ctx, get_access_token
from fastmcp.server.middleware import CallNext, Middleware, MiddlewareContext
from fastmcp.tools import ToolResult
from opentelemetry import context as otel_context

from sealspan.boundary.handoffs import local_span, protocol_call
from sealspan.boundary.tracing import attached, mark_failed

_SERVING = otel_context.create_key("sealspan-fastmcp-request")


class ServerMiddleware(Middleware):
    """`FastMCP(name, middleware=[ServerMiddleware()])`. The options are those of the official SDK's middleware."""

    def __init__(
        self, *, identify: Callable[[MiddlewareContext[Any]], str | None] | None = None, arguments: bool = False
    ) -> None:
        self._identify, self._arguments = identify or _token_holder, arguments

    async def on_call_tool(self, context: MiddlewareContext[Any], call_next: CallNext[Any, ToolResult]) -> ToolResult:
        tool, request = context.message.name, fastmcp_request_ctx.get()
        arguments = context.message.arguments if self._arguments else None
        if request is None or otel_context.get_value(_SERVING) is request:
            # A tool calling another on this server, or a mounted server: no context was handed over.
            handoff = local_span(tool, arguments)
        else:
            handoff = protocol_call(tool, request.meta or {}, self._identify(context), arguments)
        with handoff as span, attached(otel_context.set_value(_SERVING, request)):
            result = await call_next(context)
            if getattr(result, "is_error", False):
                mark_failed(span, "tool_error")
            return result


def _token_holder(_: MiddlewareContext[Any]) -> str | None:
    token = get_access_token()
    return (token.subject or token.client_id) if token else None
