"""Middleware for the official MCP SDK, over any of its transports."""

from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from mcp.client import MCPMessage
from mcp.server.auth.middleware.bearer_auth import AuthenticatedUser
from mcp.server.context import CallNext, HandlerResult, ServerRequestContext
from opentelemetry import trace

from sealspan.boundary.handoffs import protocol_call, run_meta
from sealspan.boundary.tracing import current_lineage, mark_failed


class ServerMiddleware:
    """`MCPServer(name, middleware=[ServerMiddleware()])`.

    A caller counts as authenticated if the server's token verifier accepted it. To go by anything else, such as a
    client certificate, pass `identify`: it returns the caller's name, or None. `arguments` puts them on the span.
    """

    def __init__(
        self, *, identify: Callable[[ServerRequestContext[Any, Any]], str | None] | None = None, arguments: bool = False
    ) -> None:
        self._identify, self._arguments = identify or _token_holder, arguments

    async def __call__(self, ctx: ServerRequestContext[Any, Any], call_next: CallNext) -> HandlerResult:
        if ctx.method != "tools/call":
            return await call_next(ctx)
        params = ctx.params or {}
        meta = meta if isinstance(meta := params.get("_meta"), Mapping) else {}
        arguments = params.get("arguments") if self._arguments else None
        with protocol_call(params.get("name"), meta, self._identify(ctx), arguments) as span:
            result = await call_next(ctx)
            if result.get("isError") if isinstance(result, dict) else getattr(result, "is_error", False):
                mark_failed(span, "tool_error")
            return result


class ClientMiddleware:
    """`Client(server, middleware=[ClientMiddleware()])`. It tells the server the run id and the tools above it."""

    async def __call__(
        self, message: MCPMessage[Any], call_next: Callable[[MCPMessage[Any]], Awaitable[dict[str, Any]]]
    ) -> dict[str, Any]:
        if message.method != "tools/call":
            return await call_next(message)
        span = trace.get_current_span()  # The SDK's own span for this request.
        span.set_attribute("edge_type", "protocol_call")
        if run_id := current_lineage().run_id:
            span.set_attribute("root_run_id", run_id)
        return await call_next(message.with_meta(run_meta()))


def _token_holder(ctx: ServerRequestContext[Any, Any]) -> str | None:
    # Read from this very request: a context variable could be left over from the one that opened the session.
    user = getattr(ctx.request, "scope", {}).get("user")
    return (user.access_token.subject or user.access_token.client_id) if isinstance(user, AuthenticatedUser) else None
