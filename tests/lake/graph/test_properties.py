"""On tangled random traffic, arrival order changes nothing, and a narrowed view agrees with the whole one."""

import random
from dataclasses import replace

import pytest

from sealspan.lake.connection import connect_rows
from sealspan.lake.graph import (
    Filters,
    Subject,
    evaluate,
    explain,
    narrow_to_actions,
    select_actions,
    select_findings,
    sweeps,
)
from sealspan.lake.graph.rows import load
from tests.support.graph import (
    CONSUMER,
    VOUCHING,
    Graph,
    Work,
    approval,
    declared,
    deliver,
    http,
    mcp_client,
    mcp_server,
    rows,
    tool,
)
from tests.support.otlp import open_store, trace_hex

SEEDS = range(2)
TRACES = 80
VIEWS = ("attempts", "actions", "edges", "all_findings")
OF_ARRIVAL = ("received_at", "last_received_at", "records")


def any_span(rng, neighbourhood):
    """Only neighbouring traces share URLs, or every trace would depend on every other."""
    pick = rng.choice
    name, action_id, host = pick("ab"), f"act{rng.randrange(200)}", pick(["a.example", "deploy.example"])
    details = {
        "action.host": pick([host, None]),
        "action.attempt": pick([None, 1, 2]),
        "action.attempt_id": pick([None, "x"]),
    }
    stock = http(f"https://{host}/{pick('xy')}{neighbourhood}", pick(["GET", "POST"]), pick([200, 500, "ReadTimeout"]))
    source = {"upstream_context_source": pick(["authenticated_mcp_client", "unverified_input"])}
    return pick(
        [
            Work("", pick([{}, {"root_run_id": f"run{rng.randrange(30)}"}, {"gen_ai.operation.name": "chat"}])),
            tool(name, library=pick("lm"), failed=rng.random() < 0.3),
            mcp_client(name),
            mcp_server(name, pick([{}, source])),
            stock,
            stock,
            declared(pick([action_id] * 9 + [None]), pick(["planned", "sent", "timeout", "completed", None]), details),
            declared(action_id, pick(["sent", "completed", "refused"]), details),
            approval(action_id, pick(["approved", "denied", "revoked"]), {"approval.host": host}),
        ]
    )


def tangle(rng):
    """Spans with cycles, missing parents, links, shared ids, conflicting copies and, often, equal times."""
    traces = [[any_span(rng, n // 8) for _ in range(rng.randrange(1, 12))] for n in range(TRACES)]
    for number, trace in enumerate(traces, 1):
        for place, span in enumerate(trace):
            span.trace, span.id, span.start = number, number * 100 + place, rng.randrange(4)
            span.service = rng.choice(["agent"] * 9 + ["other"])
            span.reporter = rng.choice(["local"] * 12 + ["other", VOUCHING])
            earlier = rng.choice(trace[:place]).id if place else None
            span.parent = rng.choice([earlier] * 18 + [7, number * 100 + rng.randrange(len(trace))])
    for trace in rng.sample(traces, TRACES // 5):
        trace[0].kind, trace[0].links = CONSUMER, (rng.choice(rng.choice(traces)),)
    spans = [span for trace in traces for span in trace]
    for span in rng.sample(spans, 12):
        spans.append(replace(span, name="copy", parent=rng.choice([span.parent, 7]), start=rng.randrange(4)))
    return spans


def stored(data, spans, rng):
    spans = rng.sample(spans, len(spans))
    with open_store(data) as store:
        for start in range(0, len(spans), 130):
            deliver(store, spans[max(start - 9, 0) : start + 130])
    return Graph(data)


def comparable(found, without=()):
    return sorted(repr({name: value for name, value in row.items() if name not in without}) for row in found)


@pytest.fixture(scope="module", params=SEEDS)
def traffic(request, tmp_path_factory):
    rng = random.Random(request.param)
    spans = tangle(rng)
    return spans, stored(tmp_path_factory.mktemp("tangle"), spans, rng), rng


def test_arrival_order_does_not_matter(traffic, tmp_path):
    spans, graph, rng = traffic
    again = stored(tmp_path, spans, rng)
    for view in (*VIEWS, "findings"):
        assert len(graph(view)) > 50
        assert comparable(again(view), OF_ARRIVAL) == comparable(graph(view), OF_ARRIVAL)
    assert len({(row["action_id"], row["owner"]) for row in graph("actions")}) == len(graph("actions"))
    assert sum(row["attempts"] for row in graph("actions")) == len(graph("attempts"))


def test_narrowed_views_agree_on_every_trace_that_they_hold(traffic):
    _, graph, rng = traffic
    connection, sizes = connect_rows(graph.data), []
    for trace in rng.sample(range(1, TRACES + 1), 4):
        load(connection, [trace_hex(trace)])
        evaluate(connection, *VIEWS)
        held = {row["trace_id"] for row in rows(connection, "SELECT trace_id FROM span_rows")}
        sizes.append(len(held))
        for view in VIEWS:
            whole = [row for row in graph(view) if row["trace_id"] in held]
            assert comparable(rows(connection, f"FROM {view}")) == comparable(whole)
    assert any(1 < size < TRACES for size in sizes)


def test_a_run_is_explained_by_all_its_actions(traffic):
    _, graph, rng = traffic
    for run in rng.sample(sorted({row["root_run_id"] for row in graph("actions")}), 2):
        explanation = explain(connect_rows(graph.data), Subject("run", run))
        expected = {(row["action_id"], row["owner"]) for row in graph("actions", root_run_id=run)}
        shown = [explanation.actions[place] for node in explanation.nodes for place in node.actions]
        assert sorted((action.action_id, action.owner) for action in shown) == sorted(expected)


def test_filters_and_pages_agree_with_the_whole_view(traffic):
    _, graph, _ = traffic
    connection = connect_rows(graph.data)
    whole = graph("actions", "received_at DESC, started_at DESC, action_id, owner")
    middle = whole[len(whole) // 2]["received_at"]
    at_host = {(row["action_id"], row["owner"]) for row in graph("requests", host="a.example")}
    for filters, expected in [
        (Filters(), whole),
        (Filters(host="A.*"), [row for row in whole if (row["action_id"], row["owner"]) in at_host]),
        (Filters(tool="a", states=("sent",)), [r for r in whole if "a" in r["tool_chain"] and r["state"] == "sent"]),
    ]:
        narrow_to_actions(connection, filters, limit=3, offset=1)
        assert rows(connection, "FROM selected_actions") == expected[1:4] != []

    select_findings(connection, Filters(since=middle))
    recent = [row for row in graph("findings", severity="warning") if row["received_at"] >= middle]
    assert comparable(rows(connection, "FROM selected_findings WHERE severity = 'warning'")) == comparable(recent) != []


@pytest.mark.parametrize("filters", [Filters(), Filters(host="a.example", states=("sent", "timeout", "completed"))])
def test_a_period_at_a_time_gives_what_all_at_once_does(traffic, monkeypatch, filters):
    def listed():
        select_actions(connection, filters, offset=1)
        actions = rows(connection, "FROM selected_actions")
        select_findings(connection, filters)
        return actions, rows(connection, "FROM selected_findings")

    connection = connect_rows(traffic[1].data)
    whole = listed()
    monkeypatch.setattr(sweeps, "ROWS_AT_ONCE", 250)
    assert len(sweeps._periods(connection, filters)) > 1
    assert all(whole)
    assert listed() == whole


@pytest.mark.parametrize("newest_part", [1, 2, 1000])
def test_a_page_is_the_same_however_much_of_the_store_is_tried_first(traffic, monkeypatch, newest_part):
    monkeypatch.setattr("sealspan.lake.graph.listing._NEWEST_PART", newest_part)
    graph, connection = traffic[1], connect_rows(traffic[1].data)
    narrow_to_actions(connection, Filters(), limit=5, offset=2)
    expected = graph("actions", "received_at DESC, started_at DESC, action_id, owner")[2:7]
    assert rows(connection, "FROM selected_actions") == expected
