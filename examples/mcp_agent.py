"""Starts mcp_server.py, and calls its tool as part of a run. It needs `sealspan serve`, and the server's variables.

DEPLOY_URL=https://deploy.example.com DEPLOY_TOKEN=... python examples/mcp_agent.py
"""

import asyncio
import os
import sys
from pathlib import Path

from mcp import Client, StdioServerParameters
from opentelemetry import trace
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from sealspan.boundary import run
from sealspan.boundary.mcp import ClientMiddleware


async def main() -> None:
    # A stdio server inherits almost no variables unless it is given them.
    passed = {name: value for name, value in os.environ.items() if name.startswith(("OTEL_", "SEALSPAN_", "DEPLOY_"))}
    script = str(Path(__file__).with_name("mcp_server.py"))
    server = StdioServerParameters(command=sys.executable, args=[script], env=passed)
    async with Client(server, middleware=[ClientMiddleware()]) as client:
        with run("release web") as run_id:
            result = await client.call_tool("deploy", {"service": "web", "version": "1.4.2"})
    print(result.content[0].text)
    print(f"sealspan why {run_id}")


if __name__ == "__main__":
    provider = TracerProvider(resource=Resource.create({"service.name": "release-agent"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    trace.set_tracer_provider(provider)
    asyncio.run(main())
