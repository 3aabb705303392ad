import re
from unittest import mock

import pytest

from sealspan import times
from sealspan.cli.commands.findings import KINDS
from sealspan.config import Config
from sealspan.config.store import JournalConfig, RetentionConfig
from sealspan.config.values import Duration
from sealspan.journal.approvals import Policy, Rule
from sealspan.journal.housekeeping import draft_of
from sealspan.lake.connection import connect_rows
from sealspan.lake.graph import explain
from sealspan.lake.sql import view_definitions
from sealspan.receiver.lifecycle.operations import carry_out
from sealspan.receiver.lifecycle.orders import ApplyRetention
from tests.support.graph import (
    CONSUMER,
    Graph,
    Work,
    approval,
    declared,
    deliver,
    flatten,
    http,
    mcp_client,
    mcp_server,
    nested,
    store_of,
    tool,
)
from tests.support.otlp import action, build_store, open_store, request
from tests.support.receiver import cli, query

GUARDED = {"action.credential_ref": "Prod-deploy"}
POLICY = Policy(rules=(Rule(credentials=("prod-*",)), Rule(hosts=("*.bank.example",), methods=("post",))))
queued = tool("queue")

CASES = {
    "nothing wrong": (tool("a")(declared("fine")), []),
    "planned": (Work()(declared("planned", "planned")), ["no_outcome"]),
    "sent": (Work()(declared("sent", "sent")), ["no_outcome"]),
    "in flight": (declared("flying", "sent", recent=True, parent=7), ["no_outcome"]),
    "refused": (Work()(declared("refused", "planned"), declared("refused", "refused")), []),
    "retried": (Work()(declared("retried", "timeout"), declared("retried")), ["retry_after_timeout"]),
    "retried, having never left": (Work()(declared("safe", "not_sent"), declared("safe")), []),
    "a retry that never left": (Work()(declared("once", "timeout"), declared("once", "not_sent")), []),
    "a stock retry": (Work()(http(status="ReadTimeout"), http()), ["retry_after_timeout"]),
    "a job tried again": (Work()(http(status="ReadTimeout"), Work()(Work()(http()))), ["retry_after_timeout"]),
    "a like request by another tool": (Work()(http(status="ReadTimeout"), tool("a")(http())), []),
    "a stock retry of a read": (Work()(http(method="GET", status="ReadTimeout"), http(method="GET")), []),
    "unapproved": (Work()(declared("unapproved", attributes=GUARDED)), ["approval_missing"]),
    "unapproved stock": (Work()(http("https://pay.bank.example/")), ["approval_missing"]),
    "outside the policy": (Work()(http("https://pay.bank.example/", "GET"), http("https://payxbank.example/")), []),
    "unapproved and unsent": (Work()(declared("unsent", "not_sent", GUARDED)), []),
    "approved": (Work()(approval("approved"), declared("approved", attributes=GUARDED)), []),
    "approved too late": (Work()(declared("late", attributes=GUARDED), approval("late")), ["approval_missing"]),
    "denied": (Work()(approval("denied", "denied"), declared("denied")), ["approval_denied"]),
    "denied, then approved": (Work()(approval("second", "denied"), approval("second"), declared("second")), []),
    "denied, then approved by another": (
        Work()(approval("over", "denied", reporter="desk"), approval("over"), declared("over")),
        ["approval_denied"],
    ),
    "revoked": (Work()(approval("revoked"), approval("revoked", "revoked"), declared("revoked")), ["approval_revoked"]),
    "revoked afterwards": (Work()(approval("after"), declared("after"), approval("after", "revoked")), []),
    "another host": (
        Work()(approval("moved", attributes={"approval.host": "staging.example"}), declared("moved")),
        ["approval_mismatch"],
    ),
    "another credential": (
        Work()(approval("swap", attributes={"approval.credential_ref": "test"}), declared("swap", attributes=GUARDED)),
        ["approval_mismatch"],
    ),
    "a hidden failure": (tool("a")(http(status=500)), ["hidden_failure"]),
    "a hidden exit status": (tool("a")(declared("exit", attributes={"outcome.exit_status": 1})), ["hidden_failure"]),
    "a reported failure": (nested(mcp_client("a"), mcp_server("a", failed=True), http(status=500)), []),
    "an outer tool hides it": (nested(tool("a"), tool("b", failed=True), http(status=500)), ["hidden_failure"]),
    "a failure made good, or the next item": (tool("a")(http(status=503), http()), ["hidden_failure"]),
    "a probe": (tool("a")(http(method="GET", status=404)), []),
    "a tool that only queues": (queued, []),
    "does not answer for its job": (Work(kind=CONSUMER, links=(queued,))(http(status=500)), []),
    "marked unverified": (
        nested(Work(), mcp_server("a", {"upstream_context_source": "unverified_input"}), http()),
        ["unverified_context"],
    ),
    "orphans": (Work(parent=7)(http(), http()), ["missing_parent"]),
    "thinned": (Work()(declared("thin", dropped=3)), ["dropped_attributes"]),
    "thinned above": (Work(dropped=3)(http(), http()), ["dropped_attributes"]),
    "undeclared retries": (declared("inner")(http(status=503), http()), ["undeclared_attempts"]),
}


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    with open_store(data := tmp_path_factory.mktemp("findings")) as store:
        deliver(store, flatten(declared("before the policy", attributes=GUARDED)))
        store.append_records([draft_of("policy", POLICY)])
        deliver(store, flatten(*(root for root, _ in CASES.values())))
        store.append_records([draft_of("policy", Policy())])
        deliver(store, flatten(declared("after the policy", attributes=GUARDED)))
    return Graph(data)


@pytest.mark.parametrize("case", CASES)
def test_findings(graph, case):
    root, kinds = CASES[case]
    findings = graph("findings", trace_id=root.trace_id)
    assert [finding["kind"] for finding in findings] == kinds
    assert all(finding["detail"] and finding["action_id"] for finding in findings)


def test_an_action_in_flight_is_only_a_note(graph):
    flying, lost = (graph.one("findings", action_id=name) for name in ("flying", "sent"))
    assert (flying["severity"], lost["severity"]) == ("note", "warning")
    assert flying["detail"] == lost["detail"] + "; it may still be in flight"


def test_a_failure_before_a_like_success_is_only_a_note(graph):
    roots = (CASES[case][0] for case in ("a hidden failure", "a failure made good, or the next item"))
    assert [graph.one("findings", trace_id=root.trace_id)["severity"] for root in roots] == ["warning", "note"]


def test_the_policy_is_the_one_in_force_on_arrival(graph):
    ids = ("before the policy", "unapproved", "after the policy")
    assert [graph.one("actions", action_id=name)["approval_required"] for name in ids] == [False, True, False]


def test_the_policy_outlives_retention(tmp_path):
    instant = Duration(microseconds=1)
    config = Config(journal=JournalConfig(segment_kib=1), retention=RetentionConfig(lake=instant, journal=instant))
    with open_store(tmp_path, config) as store:
        store.append_records([draft_of("policy", POLICY)])
        for _ in range(3):
            deliver(store, flatten(*(http() for _ in range(256))))
        carry_out(store, ApplyRetention())
        deliver(store, flatten(declared("unapproved", attributes=GUARDED)))
    assert not Graph(tmp_path)("records", kind="policy")
    assert [found.kind for found in explain(connect_rows(tmp_path), "unapproved").findings] == ["approval_missing"]


def test_a_reported_approval_is_labelled(graph):
    action = graph.one("actions", action_id="revoked")
    assert (action["approval"], action["approver"]) == ("revoked", "release-approver")
    assert action["approval_evidence"] == "declared"


def test_a_blind_spot_of_a_whole_service_is_one_note(tmp_path):
    finding = Graph(store_of(tmp_path, *(Work()(http(client="requests")) for _ in range(50)))).one("findings")
    assert (finding["kind"], finding["severity"], finding["occurrences"]) == ("opaque_client", "note", 50)


def test_the_command_knows_every_kind():
    definition = view_definitions()["all_findings"]
    written = set(re.findall(r"(?:owner,|SELECT) '(\w+)', (?:'warning'|'note'|if\((?:settled|later))", definition))
    assert written | {"approval_denied", "approval_revoked"} == set(KINDS)


def test_pruned_spans_are_not_said_to_be_missing(tmp_path):
    with mock.patch("sealspan.times.now", return_value=times.now() - 9 * 86400 * 10**9):
        data = build_store(tmp_path / "data", request(*(action(f"act_{n}", id=2, parent=1, trace=n) for n in (1, 2))))
    (tmp_path / "keep.toml").write_text('[retention]\nlake = "5d"')
    assert cli("prune", "--data", data, "--config", tmp_path / "keep.toml").exit_code == 0
    build_store(data, request(action("act_3", id=2, parent=1, trace=3)))

    notes = query(data, "select action_id, occurrences, detail from findings where kind = 'missing_parent' order by 1")
    assert [(note["action_id"], note["occurrences"]) for note in notes] == [("act_1", 2), ("act_3", 1)]
    assert "has not arrived" in notes[1]["detail"]
    assert "past their retention period" in cli("why", "act_2", "--data", data).stdout
