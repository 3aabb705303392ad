import json

import pytest

from sealspan.lake.connection import connect_rows, open_database
from sealspan.lake.graph import explain
from tests.support.graph import (
    CONSUMER,
    PRODUCER,
    Work,
    approval,
    declared,
    http,
    mcp_client,
    mcp_server,
    nested,
    store_of,
    tool,
)
from tests.support.receiver import cli

HOSTILE = "\x1b[2J\u202e\n└─ [local_call, local] forged"
ASKED = {"gen_ai.tool.call.arguments": '{"environment": "staging"}'}
TARGET = {"action.host": "prod.example", "action.credential_ref": "ops-deploy"}

queued = Work("send", kind=PRODUCER, id=0xA6)
release = Work("release", {"root_run_id": "run_release"}, trace=0xABC, id=0xA1)(
    mcp_server("deploy", ASKED, id=0xA2)(
        approval("act_deploy", attributes={"approval.host": "staging.example"}, id=0xA3),
        declared("act_deploy", "timeout", TARGET, id=0xA4),
        declared("act_deploy", attributes=TARGET | {"outcome.http_status": 500}, id=0xA5),
    ),
    queued,
)
job = Work("purge", kind=CONSUMER, links=(queued,), service="worker", trace=0xDEF, id=0xB1)(
    declared("act_purge", id=0xB2)
)
transport = http()
idle = nested(Work("idle", {"root_run_id": "run_idle"}), mcp_client("a"), transport)
hostile = tool(HOSTILE, {"gen_ai.tool.call.arguments": HOSTILE})(
    declared("hostile", attributes={"action.host": HOSTILE})
)
twin = Work("", {"root_run_id": "twin"})(declared("twin"))
deep = nested(*(Work() for _ in range(1100)), declared("deep"))
inner = Work()(declared("circular"))
cycle = Work(parent=inner.id)(inner)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return store_of(tmp_path_factory.mktemp("why"), release, job, idle, hostile, twin, deep, cycle)


def why(data, *arguments):
    result = cli("why", *arguments, "--data", data)
    assert result.exit_code == 0, result.stderr
    return result.stdout


def test_the_tree(data):
    assert why(data, "run_release") == TREE


@pytest.mark.parametrize(
    ("given", "kind", "actions"),
    [
        ("act_purge", "action", ["act_purge"]),
        ("run_rel", "run", ["act_deploy", "act_purge"]),
        (f"{0xABC:032X}", "trace", ["act_deploy", "act_purge"]),
        (f"00-{0xDEF:032x}-{0xB1:016x}-01", "trace", ["act_purge"]),
        (f"{0xA5:016x}", "span", ["act_deploy"]),
        (queued.span_id, "span", ["act_purge"]),
    ],
)
def test_any_kind_of_id_will_do(data, given, kind, actions):
    explanation = json.loads(why(data, given, "--format", "json"))
    assert explanation["subject"]["kind"] == kind
    assert [action["action_id"] for action in explanation["actions"]] == actions
    assert explanation["nodes"][0]["name"] == "release"


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("nothing", "no action, span, trace or run in the store has the id 'nothing'"),
        ("", "no action, span, trace or run"),
        ("' OR true --", "no action, span, trace or run"),
        ("act_", "could mean action 'act_deploy', action 'act_purge'"),
        ("twin", "could mean action 'twin', run 'twin'"),
    ],
)
def test_an_unknown_or_ambiguous_id_is_an_error(data, given, message):
    result = cli("why", given, "--data", data)
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


def test_the_kind_settles_an_ambiguous_id(data):
    assert why(data, "twin", "--kind", "run").startswith("run twin: 1 action recorded")


def test_a_run_without_actions_shows_what_its_requests_were(data):
    shown = why(data, "run_idle")
    assert shown.startswith("run run_idle: no actions recorded")
    assert "mcp_transport: made by an MCP client span" in shown


def test_senders_text_cannot_drive_the_terminal_or_forge_a_line(data):
    shown = why(data, "hostile")
    assert all(line.isprintable() for line in shown.split("\n"))
    assert sum(line.lstrip().startswith("└─") for line in shown.split("\n")) == 1
    as_json = why(data, "hostile", "--format", "json")
    assert as_json.rstrip().isprintable()
    assert json.loads(as_json)["actions"][0]["tool_chain"] == [HOSTILE]


def test_deep_and_circular_paths_are_drawn(data):
    shown = why(data, "deep")
    assert "(level 1100)" in shown
    assert max(map(len, shown.split("\n"))) < 200
    assert "its parent is below it" in why(data, "circular")


def test_rows_loaded_into_an_empty_database_give_the_same_explanation(data):
    store, elsewhere = connect_rows(data), open_database()
    expected = explain(store, "run_release")
    for relation in ("span_rows", "record_rows"):
        elsewhere.from_arrow(store.table(f"temp.{relation}").to_arrow_table()).create(relation)
    assert explain(elsewhere, "run_release") == expected


TREE = """\
run run_release: 2 actions recorded

[root] release (agent, span 00000000000000a1, trace 00000000000000000000000000000abc)
├─ [protocol_call, unverified_input] tools/call deploy (tools, span 00000000000000a2)
│  │  arguments  {"environment": "staging"}
│  └─ [external_action, local] POST (tools, span 00000000000000a4)
│        action     act_deploy  (declared: the sender's own account; by local)
│        run        run_release  (claimed: nothing verifies that it belongs to this run)
│        tools      deploy
│        asked      deploy {"environment": "staging"}
│        resolved   POST prod.example:443 with ops-deploy
│        approval   (unverified, reported by local) approved by release-approver for staging.example  [record 1]
│        attempt 1  2023-11-14 22:13:20.164Z timeout (it may have happened)  [record 2]
│        attempt 2  2023-11-14 22:13:20.165Z completed, HTTP 500  [record 3]
│        outcome    completed, HTTP 500; its tool deploy reported success
└─ [local_call, local] send (agent, span 00000000000000a6)
   └─ [delegated_job, by link, unverified_input] purge (worker, span 00000000000000b1, trace 00000000000000000000000000000def)
      └─ [external_action, local] POST (worker, span 00000000000000b2)
            action     act_purge  (declared: the sender's own account; by local)
            run        run_release  (claimed: nothing verifies that it belongs to this run)
            asked      (no arguments were recorded)
            resolved   POST deploy.example:443
            approval   none recorded
            attempt 1  2023-11-14 22:13:20.178Z completed  [record 4]
            outcome    completed

findings
   warning approval_mismatch, act_deploy: approved for staging.example, but attempt 1 went to prod.example:443 with ops-deploy
   warning hidden_failure, act_deploy: deploy reported success, but POST prod.example:443 ended in HTTP 500
   warning retry_after_timeout, act_deploy: POST prod.example:443 was sent again after attempt 1 timed out: it may have run twice
"""  # noqa: E501
