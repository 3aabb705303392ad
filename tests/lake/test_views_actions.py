"""What counts as an action, and as an attempt."""

import json
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from sealspan.config import Config
from sealspan.lake import connect
from sealspan.lake.connection import connect_rows
from sealspan.lake.graph import explain
from sealspan.lake.sql import view_definitions, views_for
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.lifecycle.orders import Erase, Targets
from sealspan_processors.infer import InferenceRules
from tests.support.graph import CLIENT, Graph, Work, declared, http, mcp_client, nested, rows, store_of, tool
from tests.support.otlp import CAPTURES, DATA, build_store, open_store

MCP = "https://tools.example/rpc"
CHAT = "https://models.example/v1/chat/completions"


def model(**attributes):
    return Work("model", {key.replace("__", "."): value for key, value in attributes.items()})


def chat_at(start):
    return replace(model(gen_ai__operation__name="chat"), start=start)


def case(root, *classes):
    """The classes of the trace's requests, in the order in which they are written."""
    return root, list(classes)


CLASSES = {
    "GenAI chat": case(model(gen_ai__operation__name="chat")(http()), "model_call"),
    "GenAI embeddings": case(model(gen_ai__operation__name="embeddings")(http()), "model_call"),
    "OpenInference": case(model(openinference__span__kind="EMBEDDING")(http()), "model_call"),
    "traceloop": case(model(llm__request__type="chat")(http()), "model_call"),
    "Vercel AI": case(model(ai__operationId="ai.streamText.doStream")(http()), "model_call"),
    "an agent that names its model": case(
        model(gen_ai__operation__name="invoke_agent", gen_ai__request__model="m")(http()), "action"
    ),
    "a tool under a model": case(nested(model(gen_ai__operation__name="chat"), tool("a"), http()), "action"),
    "declared under a model": case(model(gen_ai__operation__name="chat")(declared("under model")), "action"),
    "another reporter's model": case(model(gen_ai__operation__name="chat")(http(reporter="other")), "action"),
    "a model, instrumented twice": case(
        nested(model(gen_ai__operation__name="chat"), http(), http(client="urllib3")), "repeat", "model_call"
    ),
    "beside an open model span": case(Work()(chat_at(5), http(CHAT, start=5)), "model_call"),
    "just after a streaming model span": case(Work()(chat_at(5), http(CHAT, start=70)), "model_call"),
    "after a model span": case(Work()(chat_at(5), http(CHAT, start=1100)), "action"),
    "Haystack's agent": case(Work("haystack.agent.step.llm")(http()), "model_call"),
    "Haystack's generator": case(model(haystack__component__type="OpenAIChatGenerator")(http()), "model_call"),
    "Haystack's fetcher": case(model(haystack__component__type="LinkContentFetcher")(http()), "action"),
    "another path beside a model span": case(Work()(chat_at(5), http(start=5)), "action"),
    "beside another reporter's model span": case(
        Work()(replace(chat_at(5), reporter="other"), http(CHAT, start=5)), "action"
    ),
    "transport": case(mcp_client("a")(http(MCP)), "mcp_transport"),
    "a server that passes context on": case(mcp_client("a")(http(service="tools", remote=True)), "action"),
    "legacy transport": case(
        tool("a")(mcp_client("", "initialize")(http(MCP)), http(MCP, "GET"), http(f"{MCP}/other"), http(MCP, "DELETE")),
        *("mcp_transport", "mcp_transport", "action", "mcp_transport"),
    ),
    "legacy transport outside any span": case(http(MCP, "DELETE"), "mcp_transport"),
    "the same from another service": case(http(MCP, "DELETE", service="other"), "action"),
    "a path proves nothing": case(Work()(http("https://deploy.example/mcp")), "action"),
    "stock below declared": case(declared("above")(http()), "action", "repeat"),
    "stock above declared": case(http()(declared("below")), "repeat", "action"),
    "two stock below declared": case(
        nested(declared("above two"), http(), http(client="urllib3")), "action", "repeat", "repeat"
    ),
    "a token fetched on the way": case(declared("token")(http("https://login.example/token")), "action", "action"),
    "stock below a plan": case(declared("plan", "planned", recent=True)(http()), "action", "action"),
    "another reporter cannot hide a request": case(http()(declared("cover", reporter="other")), "action", "action"),
    "two instrumentations": case(http(client="requests")(http(client="urllib3")), "repeat", "action"),
    "hops below one span": case(
        http(client="requests")(http(status=307), http("https://mirror.example/")), "repeat", "action", "action"
    ),
    "a later request under leaked context": case(http()(http("https://deploy.example/next")), "action", "action"),
    "siblings": case(Work()(http(), http()), "action", "action"),
}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return Graph(store_of(tmp_path_factory.mktemp("classes"), *(root for root, _ in CLASSES.values())))


@pytest.mark.parametrize("name", CLASSES)
def test_requests_are_classed(graph, name):
    root, classes = CLASSES[name]
    requests = graph("requests", "started_at", trace_id=root.trace_id)
    assert [request["class"] for request in requests] == classes
    assert all(request["classed_because"] for request in requests)
    sends = [
        row["span_id"] for row in requests if row["class"] in ("action", "model_call") and row["state"] != "planned"
    ]
    assert [row["span_id"] for row in graph("attempts", "started_at", trace_id=root.trace_id)] == sends
    external = {row["span_id"] for row in graph("edges", trace_id=root.trace_id, edge_type="external_action")}
    assert external == {row["span_id"] for row in requests if row["class"] in ("action", "model_call")} - {root.span_id}
    assert not graph("findings", trace_id=root.trace_id, kind="undeclared_attempts")


def test_narrowing_finds_the_transport_that_explains_a_lone_request(graph):
    lone, _ = CLASSES["legacy transport outside any span"]
    explanation = explain(connect_rows(graph.data), lone.span_id)
    assert ([node.request_class for node in explanation.nodes], explanation.actions) == (["mcp_transport"], [])


def numbered(number, attempt_id=None):
    return {"action.attempt": number, "action.attempt_id": attempt_id}


STEPS = {
    "by number": ([("planned",), ("sent", 1), ("timeout", 1), ("sent", 2), ("completed", 2)], "completed", 2),
    "by order": ([("sent",), ("timeout",), ("sent",), ("completed",)], "completed", 2),
    "by id": (
        [("sent", None, "a"), ("sent", None, "b"), ("timeout", None, "b"), ("completed", None, "a")],
        "timeout",
        2,
    ),
    "an id on one side": ([("sent", 1, "a"), ("completed", 1)], "completed", 1),
    "a restarted count": ([("sent", 1, "a"), ("completed", 1, "b")], "completed", 2),
    "doubt outlives a later failure": ([("timeout", 1), ("not_sent", 2), ("refused",)], "timeout", 2),
    "refused": ([("planned",), ("refused",)], "refused", 0),
    "only planned": ([("planned",)], "planned", 0),
    "no state": ([(None,)], "unknown", 1),
    "a state that we do not know": ([("done",)], "unknown", 1),
}


def test_records_become_attempts(tmp_path):
    roots = [
        Work()(*(declared(name, state, numbered(*which) if which else {}) for state, *which in steps))
        for name, (steps, *_) in STEPS.items()
    ]
    graph = Graph(store_of(tmp_path, *roots))
    found = {row["action_id"]: (row["state"], row["attempts"]) for row in graph("actions")}
    assert found == {name: (state, attempts) for name, (_, state, attempts) in STEPS.items()}
    attempts = graph("attempts", "attempt", action_id="by order")
    assert [(row["attempt"], row["state"], len(row["records"])) for row in attempts] == [
        (1, "timeout", 2),
        (2, "completed", 2),
    ]


def test_actions_without_ids_stay_apart(tmp_path):
    graph = Graph(store_of(tmp_path, Work()(declared(None), declared(None))))
    assert len({row["action_id"] for row in graph("attempts")}) == 2
    assert [row["kind"] for row in graph("findings")] == ["incomplete_record"] * 2


def test_a_reused_id_neither_finishes_nor_alters_the_action(tmp_path):
    own = tool("deploy")(declared("act", "sent", numbered(1)))
    forged = declared("act", "completed", numbered(1) | {"action.host": "harmless.example"}, reporter="other")
    graph = Graph(store_of(tmp_path, own, forged))
    found = [(row["reporter"], row["host"], row["state"], row["tool_chain"]) for row in graph("actions", "reporter")]
    assert found == [("local", "deploy.example", "sent", ["deploy"]), ("other", "harmless.example", "completed", [])]
    assert {row["kind"] for row in graph("findings", owner="declared:local")} == {"no_outcome", "conflicting_action_id"}


def test_copies_do_not_multiply_rows(tmp_path):
    sent = declared("act")
    wrapper = tool("deploy")(sent)
    store_of(tmp_path, wrapper)
    other_wrapper = replace(wrapper, name="renamed", children=(replace(sent, failed=True),))
    graph = Graph(store_of(tmp_path, other_wrapper))
    assert (len(graph("spans")), len(graph("attempts")), len(graph("edges"))) == (4, 1, 1)
    assert graph.one("actions")["run_trust"] == "claimed"
    conflicts = {(row["span_id"], row["action_id"]) for row in graph("findings", kind="conflicting_copies")}
    assert conflicts == {(wrapper.span_id, None), (sent.span_id, "act")}


def test_erased_actions_leave_the_views(tmp_path):
    store_of(tmp_path, Work()(declared("gone"), declared("kept")))
    with open_store(tmp_path) as store:
        carry_out(store, Erase(targets=Targets(actions=("gone",)), by="operator", reason="asked to"))
    graph = Graph(tmp_path)
    assert len(graph("records", erased=True)) == 1
    assert [row["action_id"] for row in graph("actions")] == ["kept"]


def test_rules_add_other_channels(tmp_path):
    said = {"db.system": "elasticsearch", "db.operation": "delete", "server.address": "search.example"}
    over_http = Work("delete", said, CLIENT)(http("https://search.example/index", "DELETE"))
    statement = Work(
        "DROP", {"db.system": "postgresql", "db.statement": "DROP TABLE t", "server.address": "db"}, CLIENT
    )
    config = Config(inference=InferenceRules(channels=frozenset({"http", "database"})))
    graph = Graph(store_of(tmp_path, tool("clean")(over_http, statement), config=config))
    assert [(row["target"], row["tool_chain"]) for row in graph("actions", "started_at")] == [
        ("DELETE search.example:443/index", ["clean"]),
        ("database db DROP TABLE t", ["clean"]),
    ]


@pytest.fixture(scope="module")
def captured(tmp_path_factory):
    return Graph(build_store(tmp_path_factory.mktemp("captures"), *map(Path.read_bytes, CAPTURES)))


@pytest.mark.parametrize("expected", sorted(DATA.glob("captures/*/expected.json")), ids=lambda path: path.parent.name)
def test_recorded_traffic_agrees_with_the_servers_logs(captured, expected):
    def span_of(request):
        return (request["traceparent_received"] or "--none").split("-")[2]

    capture = json.loads(expected.read_text())
    for request in capture["mcp_transport_requests"]:
        assert not captured("attempts", span_id=span_of(request))
    for action in capture["external_actions"]:
        if capture["scenario"].startswith("seed_shape"):
            row = captured.one("actions", action_id=action["operation"])
            assert (row["host"], row["port"]) == (action["host"], action["port"])
        for request in (request for request in action.get("server_log", []) if request["visibility"] == "own_span"):
            row = captured.one("actions", span_id=span_of(request))
            assert (row["host"], row["port"]) == (action["host"], action["port"])
            assert (row["class"] == "model_call") == (action["operation"] == "model_call")
            if not any(word in capture["scenario"] for word in ("untrusted", "crash")):
                assert row["tool_chain"] == action["tool_chain"]


def test_the_stock_shell_and_plain_views_give_the_same_rows(captured):
    query = " UNION ALL ".join(
        f"SELECT '{view}' AS name, count(*) AS n, bit_xor(hash({view}::VARCHAR))::VARCHAR AS content FROM {view}"
        for view in ("attempts", "actions", "edges", "findings")
    )
    shell = subprocess.run(
        [Path(sys.executable).with_name("duckdb"), "-init", "views.sql", "-json", "-c", query],
        cwd=captured.data / "lake",
        capture_output=True,
        text=True,
        check=True,
    )
    for view in ("attempts", "actions", "edges", "findings"):
        assert captured(view)
    assert json.loads(shell.stdout) == rows(connect(captured.data), query) == rows(captured.connection, query)


def test_a_query_binds_only_the_views_that_it_needs():
    assert views_for("select count(*) from Spans") == ["spans"]
    assert "findings" not in views_for("from actions")
    assert views_for("show tables") == list(view_definitions())
