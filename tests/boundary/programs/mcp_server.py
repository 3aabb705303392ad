"""An MCP server with one tool that posts to a URL: `official|fastmcp stdio|http`. Over HTTP it wants a token."""

import socket
import sys

import httpx2
from tracing import start_tracing

from sealspan.boundary import action_id_of
from sealspan.boundary.httpx2 import AsyncTransport

LIBRARY, TRANSPORT = sys.argv[1:]
TOKEN, CALLER = "agent-pass", "release-agent"


def official():
    from mcp.server.auth.provider import AccessToken
    from mcp.server.auth.settings import AuthSettings
    from mcp.server.mcpserver import MCPServer

    from sealspan.boundary.mcp import ServerMiddleware

    class Tokens:
        async def verify_token(self, token):
            return AccessToken(token=token, client_id=CALLER, scopes=[]) if token == TOKEN else None

    settings = AuthSettings(issuer_url="http://127.0.0.1", resource_server_url=None)
    auth = {"token_verifier": Tokens(), "auth": settings} if TRANSPORT == "http" else {}
    server = MCPServer("deployer", middleware=[ServerMiddleware(arguments=True)], log_level="ERROR", **auth)
    return server, server.run, server.streamable_http_app


def fastmcp():
    from fastmcp import FastMCP
    from fastmcp.server.auth.providers.jwt import StaticTokenVerifier

    from sealspan.boundary.fastmcp import ServerMiddleware

    auth = StaticTokenVerifier({TOKEN: {"client_id": CALLER, "scopes": []}}) if TRANSPORT == "http" else None
    server = FastMCP("deployer", middleware=[ServerMiddleware(arguments=True)], auth=auth)

    @server.tool()
    async def release(url: str) -> str:
        return (await server.call_tool("deploy", {"url": url})).content[0].text

    return server, lambda: server.run(show_banner=False), server.http_app


start_tracing("deployer")
server, serve_stdio, http_app = {"official": official, "fastmcp": fastmcp}[LIBRARY]()
client = httpx2.AsyncClient(transport=AsyncTransport(), timeout=30)


@server.tool()
async def deploy(url: str) -> str:
    response = (await client.post(url)).raise_for_status()
    return f"{action_id_of(response)} {response.text}"


if TRANSPORT == "stdio":
    serve_stdio()
else:
    import uvicorn

    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    uvicorn.Server(uvicorn.Config(http_app(), log_level="error")).run([listener])
