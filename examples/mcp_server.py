"""An MCP server whose tool is recorded, and can be held for approval, before it sends anything.

DEPLOY_URL=https://deploy.example.com DEPLOY_TOKEN=... python examples/mcp_server.py
"""

import os

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from sealspan.boundary import BoundaryError, Credential, action
from sealspan.boundary.httpx2 import recorded_async_client
from sealspan.boundary.mcp import ServerMiddleware

provider = TracerProvider(resource=Resource.create({"service.name": "deployer"}))
provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
trace.set_tracer_provider(provider)

DEPLOY_URL = os.environ["DEPLOY_URL"]
token = Credential("deploy-token", env="DEPLOY_TOKEN", hosts=[DEPLOY_URL])
api = recorded_async_client(base_url=DEPLOY_URL, credential=token)
server = MCPServer("deployer", middleware=[ServerMiddleware(arguments=True)], log_level="WARNING")


@server.tool()
async def deploy(service: str, version: str) -> str:
    """Release a version of a service."""
    try:
        with action(f"Put {service} {version} in front of users") as release:
            response = await api.post("/v1/releases", json={"service": service, "version": version})
    except BoundaryError as error:
        raise ToolError(str(error)) from None  # So that the model learns why nothing was sent.
    return f"{release.action_id}: HTTP {response.status_code}"


if __name__ == "__main__":
    server.run()
