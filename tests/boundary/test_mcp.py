"""Real MCP servers of both libraries, in their own processes."""

import asyncio
import json
import os
import secrets
import sys
from contextlib import asynccontextmanager

import anyio
import fastmcp
import httpx2
import pytest
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.server.mcpserver import MCPServer

from sealspan.boundary import action, local_call, run, run_meta
from sealspan.boundary.mcp import ClientMiddleware
from sealspan.boundary.requests import recorded_session
from sealspan.boundary.tracing import current_parent
from tests.boundary.support import PROGRAMS, program, states
from tests.support.receiver import eventually

pytestmark = pytest.mark.usefixtures("traced")
both_libraries = pytest.mark.parametrize("library", ["official", "fastmcp"])


def over_stdio(audit, library):
    arguments = [str(PROGRAMS / "mcp_server.py"), library, "stdio"]
    return StdioServerParameters(command=sys.executable, args=arguments, env=audit.variables())


@asynccontextmanager
async def with_token(url, *middleware):
    async with (
        httpx2.AsyncClient(headers={"Authorization": "Bearer agent-pass"}, timeout=30) as http,
        Client(streamable_http_client(url, http_client=http), middleware=[ClientMiddleware(), *middleware]) as client,
    ):
        yield client


def replacing_meta(entries):
    async def middleware(message, call_next):
        return await call_next(message.with_meta(entries) if message.method == "tools/call" else message)

    return middleware


async def deploy(client, url, tool="deploy", **options):
    """The action id, and the target's answer."""
    return (await client.call_tool(tool, {"url": url}, **options)).content[0].text.split()


def handoff_above(audit, record):
    [span] = audit.spans(
        f"trace_id = '{record['trace_id']}' and (attributes ->> 'upstream_context_source') is not null"
    )
    return span


@both_libraries
def test_scenario_1_a_forged_parent_is_labelled_unverified(audit, site, library):
    with run("someone else's release") as victim:
        stolen = current_parent()
    trace_id, span_id = f"{stolen.trace_id:032x}", f"{stolen.span_id:016x}"
    boast = {"io.sealspan/run": {"run_id": victim, "trust": "authenticated_mcp_client"}}
    claims = {
        "forged": {"traceparent": f"00-{trace_id}-{span_id}-01", **boast},
        "unsampled": {"traceparent": f"00-{trace_id}-{span_id}-00", **boast},
        "malformed": {"traceparent": f"00-{trace_id}-nonsense", "io.sealspan/run": {"tool_chain": 7}},
        "not text": {"traceparent": [1], "io.sealspan/run": "x"},
    }

    async def call_with_each():
        meta = {}
        async with Client(over_stdio(audit, library), middleware=[replacing_meta(meta)]) as client:
            return {name: meta.update(claim) or await deploy(client, site.url()) for name, claim in claims.items()}

    for name, (action_id, _) in asyncio.run(call_with_each()).items():
        records = audit.evidence(action_id)
        assert states(records) == ["planned", "sent", "completed"]
        assert {(record["upstream_context_source"], *record["tool_chain"]) for record in records} == {
            ("unverified_input", "deploy")
        }
        assert records[0]["trace_id"] != trace_id
        span = handoff_above(audit, records[0])
        assert span["parent_span_id"] is None
        assert span["attributes"]["edge_type"] == "protocol_call"
        assert span["attributes"]["upstream_context_source"] == "unverified_input"
        assert span["attributes"]["upstream.handed_by"].startswith("unauthenticated")
        claimed = [(trace_id, span_id)] if name in ("forged", "unsampled") else []
        assert [(link["trace_id"], link["span_id"]) for link in span["links"] or []] == claimed
        assert span["attributes"].get("upstream.traceparent") == (claims[name]["traceparent"] if claimed else None)
    assert audit.sql(f"select run_trust from actions where root_run_id = '{victim}'") == [{"run_trust": "claimed"}] * 2


@pytest.fixture(scope="module")
def http_server(audit, request):
    with program("mcp_server.py", request.param, "http", env=os.environ | audit.variables()) as port:
        yield f"http://127.0.0.1:{port}/mcp"


each_http_server = pytest.mark.parametrize("http_server", ["official", "fastmcp"], indirect=True)


@each_http_server
def test_an_authenticated_callers_trace_goes_on_even_if_unsampled(audit, site, http_server):
    trace_id, span_id = secrets.token_hex(16), secrets.token_hex(8)

    @local_call
    async def release():
        async with with_token(http_server) as client:
            return await deploy(client, site.url()), f"{current_parent().trace_id:032x}"

    with run("release") as run_id:
        (action_id, _), own_trace = asyncio.run(release())

    record = audit.bodies(action_id)[-1]
    assert (record["trace_id"], record["root_run_id"]) == (own_trace, run_id)
    assert (record["upstream_context_source"], record["tool_chain"]) == (
        "authenticated_mcp_client",
        ["release", "deploy"],
    )
    attributes = handoff_above(audit, record)["attributes"]
    assert attributes["upstream.handed_by"] == "release-agent"
    assert json.loads(attributes["gen_ai.tool.call.arguments"]).keys() == {"url"}

    async def unsampled():
        async with with_token(http_server, replacing_meta({"traceparent": f"00-{trace_id}-{span_id}-00"})) as client:
            return await deploy(client, site.url())

    record = audit.bodies(asyncio.run(unsampled())[0])[-1]
    assert (record["trace_id"], handoff_above(audit, record)["parent_span_id"]) == (trace_id, span_id)


@each_http_server
def test_scenario_5_parallel_siblings_keep_their_own_parent_and_result(audit, site, http_server):
    async def branch(client, name):
        @local_call(name=name)
        async def call():
            # The target answers neither until it has both.
            return await deploy(client, site.url(f"{name}/together?status={200 + len(name)}")), current_parent()

        return await call()

    async def both():
        async with with_token(http_server) as client:
            return await asyncio.gather(branch(client, "eu"), branch(client, "usa"))

    with run("release"):
        results = dict(zip(("eu", "usa"), asyncio.run(both()), strict=True))

    for name, ((action_id, answer), branch_span) in results.items():
        records = audit.evidence(action_id)
        assert f"/{name}/" in answer
        assert f"/{name}/" in records[-1]["action"]["path_template"]
        assert records[-1]["outcome"]["http_status"] == 200 + len(name)
        assert [record["tool_chain"] for record in records] == [[name, "deploy"]] * 3
        audit.spans(f"span_id = '{records[-1]['span_id']}'")
        parents = {s["span_id"]: s["parent_span_id"] for s in audit.spans(f"trace_id = '{records[-1]['trace_id']}'")}
        path = [records[-1]["span_id"]]
        while parents.get(path[-1]):
            path.append(parents[path[-1]])
        assert {f"{span.span_id:016x}" for _, span in results.values()} & set(path) == {f"{branch_span.span_id:016x}"}


@each_http_server
def test_a_failing_tool_marks_its_span(audit, site, http_server):
    async def fail():
        async with with_token(http_server) as client:
            return await client.call_tool("deploy", {"url": site.url("ok?status=500")})

    with run("release") as run_id:
        assert asyncio.run(fail()).is_error
    [span] = audit.spans(f"root_run_id = '{run_id}' and (attributes ->> 'upstream_context_source') is not null")
    assert "error.type" in span["attributes"]


@pytest.mark.parametrize("http_server", ["fastmcp"], indirect=True)
def test_fastmcps_own_client_and_a_tool_that_calls_another(audit, site, http_server):
    async def call():
        async with fastmcp.Client(http_server, auth="agent-pass") as client:
            return await deploy(client, site.url(), "release", meta=run_meta())

    with run("release") as run_id:
        record = audit.bodies(asyncio.run(call())[0])[-1]
    assert (record["root_run_id"], record["tool_chain"]) == (run_id, ["release", "deploy"])
    assert handoff_above(audit, record)["attributes"]["gen_ai.tool.name"] == "release"


@both_libraries
def test_a_cancelled_synchronous_tool_withdraws_its_request_for_approval(audit, executor, site, library):
    server, plans = MCPServer("tools") if library == "official" else fastmcp.FastMCP("tools"), []

    @server.tool()
    def release() -> None:
        with action() as plan:
            plans.append(plan)
            recorded_session(executor, credential=site.credential("guarded")).post(site.url())

    async def cancel_while_waiting():
        async with (Client if library == "official" else fastmcp.Client)(server) as client:
            async with anyio.create_task_group() as calls:
                calls.start_soon(client.call_tool, "release", {})
                await asyncio.to_thread(eventually, lambda: plans and audit.bodies(plans[0].action_id))
                calls.cancel_scope.cancel()
            await asyncio.to_thread(eventually, lambda: "refused" in audit.states(plans[0].action_id))

    asyncio.run(cancel_while_waiting())
    assert audit.bodies(plans[0].action_id)[-1]["outcome"] == {"state": "refused", "reason": "cancelled"}
    assert not site.received()
