"""Tool chains, runs and trust."""

import pytest

from sealspan.lake.connection import connect, connect_rows
from sealspan.lake.graph import explain
from tests.support import otlp
from tests.support.graph import (
    CLIENT,
    CONSUMER,
    PRODUCER,
    VOUCHING,
    Graph,
    Work,
    declared,
    flatten,
    http,
    mcp_client,
    mcp_server,
    nested,
    store_of,
    tool,
)

AUTHENTICATED = {"upstream_context_source": "authenticated_mcp_client"}


def openinference(name):
    return Work(name, {"openinference.span.kind": "TOOL", "tool.name": name}, library="openinference")


def traceloop(name, library="traceloop.tracer", **fields):
    return Work(
        f"{name}.tool", {"traceloop.span.kind": "tool", "traceloop.entity.name": name}, library=library, **fields
    )


def fastmcp_client(name):
    return Work(f"tools/call {name}", {"mcp.method.name": "tools/call", "gen_ai.tool.name": name}, CLIENT, "fastmcp")


def handoff(name, edge_type="local_call", **fields):
    return tool(name, {"edge_type": edge_type}, library="sealspan", **fields)


def logfire(template, message, **fields):
    return Work(template, {"logfire.msg_template": template, "logfire.msg": message}, library="logfire", **fields)


TRACELOOP_MCP = "opentelemetry.instrumentation.mcp.instrumentation"
CHAINS = {
    "no tool": ([Work()], []),
    "GenAI": ([Work("invoke_agent a", {"gen_ai.operation.name": "invoke_agent"}), tool("a"), tool("b")], ["a", "b"]),
    "GenAI, named only by the span": ([Work("execute_tool a")], ["a"]),
    "OpenInference": ([Work("a", {"openinference.span.kind": "AGENT"}), openinference("b")], ["b"]),
    "traceloop": (
        [Work("w", {"traceloop.span.kind": "workflow", "traceloop.entity.name": "w"}), traceloop("a")],
        ["a"],
    ),
    "traceloop's MCP": (
        [traceloop("a", TRACELOOP_MCP), traceloop("a", TRACELOOP_MCP, service="tools", remote=True)],
        ["a"],
    ),
    "Vercel AI": (
        [
            Work("ai.generateText", {"ai.operationId": "ai.generateText", "gen_ai.request.model": "m"}),
            Work("ai.toolCall", {"ai.operationId": "ai.toolCall", "ai.toolCall.name": "a"}),
        ],
        ["a"],
    ),
    "Haystack": ([Work("haystack.agent.step.tool", {"haystack.tool.name": "a"})], ["a"]),
    "Logfire": ([Work("running tools"), Work("running tool", {"gen_ai.tool.name": "a"})], ["a"]),
    "Logfire's agents": ([logfire("Function: {name}", "Function: a")], ["a"]),
    "Logfire's MCP": ([logfire("MCP request: tools/call a", "MCP request: tools/call a")], ["a"]),
    "a model that asks for a tool": ([Work("chat", {"gen_ai.operation.name": "chat", "gen_ai.tool.name": "a"})], []),
    "client and server": ([mcp_client("a"), mcp_server("a")], ["a"]),
    "a server without an SDK": ([mcp_client("a"), mcp_server("b")], ["a", "b"]),
    "FastMCP": ([fastmcp_client("a"), mcp_client("a"), mcp_server("a", library="fastmcp")], ["a"]),
    "a framework round MCP": ([openinference("a"), mcp_client("a"), mcp_server("a"), traceloop("a")], ["a"]),
    "ours round FastMCP": (
        [
            mcp_client("a"),
            mcp_server("a", {"edge_type": "protocol_call"}, library="sealspan"),
            mcp_server("a", library="fastmcp", remote=False),
        ],
        ["a"],
    ),
    "recursion": ([tool("a"), Work(), tool("a"), tool("a")], ["a", "a", "a"]),
    "recursion under two libraries": ([tool("a"), openinference("a"), tool("a"), openinference("a")], ["a", "a"]),
    "recursion through another tool": ([tool("a"), tool("b"), openinference("a")], ["a", "b", "a"]),
    "a proxy": ([mcp_client("a"), mcp_server("a"), mcp_client("a"), mcp_server("a", service="far")], ["a", "a"]),
    "a proxy in another library": (
        [mcp_server("a", library="fastmcp"), mcp_client("a"), mcp_server("a", service="far")],
        ["a", "a"],
    ),
    "a proxy with no client span": ([mcp_server("a", library="fastmcp"), mcp_server("a", service="far")], ["a", "a"]),
    "two handoffs": ([mcp_server("a", {"edge_type": "protocol_call"}, library="sealspan"), handoff("a")], ["a", "a"]),
}
TRUST = {
    "one process": ([Work(), tool("a")], "local", "local"),
    "a remote parent": ([Work(), Work(remote=True)], "unverified_input", "claimed"),
    "another service": ([Work(), Work(service="other")], "unverified_input", "claimed"),
    "another reporter": ([Work(), Work(reporter="other")], "unverified_input", "claimed"),
    "authenticated by its own word": ([Work(), mcp_server("a", AUTHENTICATED)], "unverified_input", "claimed"),
    "vouched for": (
        [Work(), mcp_server("a", AUTHENTICATED, reporter=VOUCHING)],
        "authenticated_mcp_client",
        "authenticated",
    ),
    "vouched for, below a claim": (
        [Work(), Work(remote=True), mcp_server("a", AUTHENTICATED, reporter=VOUCHING)],
        "authenticated_mcp_client",
        "claimed",
    ),
    "a stock server of a vouching reporter": (
        [Work(), mcp_server("a", reporter=VOUCHING)],
        "unverified_input",
        "claimed",
    ),
    "a parent that never came": ([Work(parent=7)], "unverified_input", "claimed"),
    "another run than its parent's": (
        [Work("", {"root_run_id": "a"}), Work("", {"root_run_id": "b"})],
        "local",
        "claimed",
    ),
}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    roots = [nested(*spans, declared(name)) for name, (spans, *_) in (CHAINS | TRUST).items()]
    return Graph(store_of(tmp_path_factory.mktemp("paths"), *roots))


@pytest.mark.parametrize("case", CHAINS)
def test_each_call_of_a_tool_counts_once(graph, case):
    spans, chain = CHAINS[case]
    assert graph.one("actions", trace_id=spans[0].trace_id)["tool_chain"] == chain


@pytest.mark.parametrize("case", TRUST)
def test_trust(graph, case):
    spans, edge_trust, run_trust = TRUST[case]
    assert graph.one("edges", span_id=spans[-1].span_id)["trust"] == edge_trust
    assert graph.one("actions", trace_id=spans[0].trace_id)["run_trust"] == run_trust
    assert not graph("findings", trace_id=spans[0].trace_id, severity="warning")


def test_the_run_is_the_nearest_named_one_or_else_the_trace(tmp_path):
    named = nested(Work("", {"root_run_id": "outer"}), Work("", {"root_run_id": "inner"}), Work(), declared("named"))
    unnamed, lone = Work()(declared("unnamed")), declared("lone", attributes={"root_run_id": "outer"})
    runs = {row["action_id"]: row for row in Graph(store_of(tmp_path, named, unnamed, lone))("actions")}
    assert (runs["named"]["root_run_id"], runs["unnamed"]["root_run_id"]) == ("inner", unnamed.trace_id)
    assert (runs["lone"]["root_run_id"], runs["lone"]["run_trust"]) == ("outer", "claimed")


def test_links_lead_from_jobs_to_their_runs(tmp_path):
    queued, requeued, other = Work(kind=PRODUCER), Work(kind=PRODUCER), Work(kind=PRODUCER)
    run = nested(Work(), tool("schedule"), queued)
    job = Work(kind=CONSUMER, links=(queued,), service="worker")(tool("build")(requeued))
    polling = nested(Work("poll", service="worker"), Work(kind=CONSUMER, links=(requeued,)), declared("polled"))
    batch = Work(kind=CONSUMER, links=(queued, other))(declared("batch"))
    aside = nested(Work(), Work(links=(queued,)), declared("aside"))
    graph = Graph(store_of(tmp_path, run, job, polling, other, batch, aside))

    polled = graph.one("actions", action_id="polled")
    assert (polled["root_run_id"], polled["tool_chain"]) == (run.trace_id, ["schedule", "build"])
    assert (polled["run_trust"], polled["wrapper"]) == ("claimed", None)
    assert graph.one("actions", action_id="batch")["root_run_id"] == batch.trace_id
    assert graph.one("actions", action_id="aside")["root_run_id"] == aside.trace_id
    link = graph.one("edges", span_id=job.span_id)
    assert (link["from_span_id"], link["edge_type"], link["followed"]) == (queued.span_id, "delegated_job", True)
    assert [edge["followed"] for edge in graph("edges", span_id=batch.span_id)] == [False, False]


@pytest.mark.parametrize("link", [{}, {"trace_id": bytes(16), "span_id": bytes(8)}, {"span_id": b"12345678"}])
def test_empty_links_and_names_say_nothing(tmp_path, link):
    job = otlp.span("job", {"root_run_id": "", "gen_ai.tool.name": ""}, id=1, kind=CONSUMER, links=[link])
    explanation = explain(
        connect_rows(otlp.build_store(tmp_path, otlp.request(job, otlp.action("act", parent=1)))), "act"
    )
    [action] = explanation.actions
    assert (action.root_run_id, action.path_end, action.tool_chain) == (otlp.trace_hex(1), "root", [])


def test_a_job_whose_first_worker_died_still_leads_to_its_run(tmp_path):
    run = tool("schedule")
    killed, restarted = declared("job", "sent", parent=7), Work(kind=CONSUMER, links=(run,))(declared("job"))
    job = Graph(store_of(tmp_path, run, killed, restarted)).one("actions")
    assert (job["root_run_id"], job["tool_chain"], job["attempts"]) == (run.trace_id, ["schedule"], 2)


def test_cycles_and_missing_parents_end_the_path(tmp_path):
    inner = tool("b")(declared("cycle"))
    cycle = tool("a", parent=inner.id)(inner)
    own_parent = declared("own parent")
    own_parent.parent = own_parent.id
    first, second = Work(kind=CONSUMER)(declared("linked")), Work(kind=CONSUMER)
    first.links, second.links = (second,), (first,)
    below = http()
    pair = http(parent=below.id)(below)
    orphan = tool("a", parent=7)(declared("orphan"))
    graph = Graph(store_of(tmp_path, cycle, own_parent, first, second, pair, orphan))

    ends = {row["action_id"]: (row["path_end"], row["run_trust"], row["tool_chain"]) for row in graph("actions")}
    assert ends["cycle"] == ("cycle", "claimed", ["a", "b"])
    assert ends["own parent"] == ends["linked"] == ("cycle", "claimed", [])
    assert ends["orphan"] == ("missing_parent", "claimed", ["a"])
    assert len(graph("actions", trace_id=pair.trace_id)) == 2
    assert graph.one("findings", action_id="cycle")["kind"] == "broken_path"
    assert graph.one("edges", span_id=orphan.span_id)["dangling"]


def test_deep_and_wide_traces(tmp_path):
    deep = nested(Work("", {"root_run_id": "deep"}), *(tool(f"t{n}") for n in range(600)), declared("deep"))
    endless = nested(*(Work() for _ in range(1100)), declared("endless"))
    wide = tool("fan")(*(tool(f"t{n}")(http()) for n in range(500)))
    assert len(flatten(wide)) == 1001
    graph = Graph(store_of(tmp_path, deep, endless, wide))

    assert graph.one("actions", root_run_id="deep")["tool_chain"] == [f"t{n}" for n in range(600)]
    assert graph.one("actions", action_id="endless")["path_end"] == "too_deep"
    chains = [row["tool_chain"] for row in graph("actions", "started_at", trace_id=wide.trace_id)]
    assert chains == [["fan", f"t{n}"] for n in range(500)]


def test_a_tools_arguments_are_found_wherever_its_library_puts_them(tmp_path):
    asked, named = '{"env":"staging"}', {"gen_ai.tool.name": "deploy"}
    event = {"name": "gen_ai.tool.message", "attributes": otlp.key_values({"role": "tool", "content": asked})}
    spans = [
        otlp.span(attributes=named | {"gen_ai.tool.call.arguments": f'{{"input_str": "staging", "inputs": {asked}}}'}),
        otlp.span(attributes=named | {"gcp.vertex.agent.tool_call_args": asked}),
        otlp.span(attributes={"haystack.tool.name": "deploy", "haystack.agent.step.tool.input": asked}),
        otlp.span(attributes=named, events=[event]),
    ]
    lake = connect(otlp.build_store(tmp_path, otlp.request(*spans)))
    assert lake.sql("SELECT arguments FROM span_roles").fetchall() == [(asked,)] * 4
