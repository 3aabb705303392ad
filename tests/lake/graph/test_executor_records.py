"""The views on what a real executor and a real receiver write."""

from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from sealspan.boundary import ActionRefusedError, action, action_id_of, local_call, run
from sealspan.boundary.requests import recorded_session
from sealspan.lake.connection import connect_rows
from sealspan.lake.graph import explain
from tests.boundary.support import Audit, http_target, policy
from tests.support import otlp
from tests.support.graph import Graph


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    with Audit(tmp_path_factory.mktemp("audit"), policy()) as running:
        yield running


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with http_target(tmp_path_factory.mktemp("site")) as new_site:
        yield new_site()


def decided(audit, site, verb):
    """Ask to send with a guarded credential, have the approver answer, and return the action's id."""

    @local_call(name="deploy")
    def deploy(session, approvers):
        with action() as plan:
            approvers.submit(audit.decide, verb, plan.action_id)
            try:
                session.post(site.url())
            except ActionRefusedError:
                assert verb == "deny"
        return plan.action_id

    with audit.executor() as executor, ThreadPoolExecutor() as approvers, run("release", f"run_{verb}"):
        action_id = deploy(recorded_session(executor, credential=site.credential("guarded")), approvers)
    audit.settle()
    return action_id


def test_the_policy_reaches_spans_before_any_executor_has_called(audit):
    audit.export(otlp.request(otlp.action("by hand", {"action.credential_ref": "guarded-key"})))
    assert list(audit.findings("by hand")) == ["approval_missing"]


def test_an_approval_that_may_have_been_erased_is_not_said_never_to_have_been(audit):
    approval = otlp.span("approve", {"approval.action_id": "erased", "approval.decision": "approved"}, trace=77, id=77)
    audit.export(otlp.request(approval, otlp.action("erased", {"action.credential_ref": "guarded-key"}, trace=77)))
    assert audit.findings("erased") == {}

    [record] = audit.sql("select seq from records where kind = 'approval' and action_id = 'erased'")
    audit.run("erase", "--record", record["seq"], "--by", "privacy", "--reason", "asked")
    assert "erased part of its trace" in audit.findings("erased")["approval_missing"]
    assert "erased part of its trace" in " ".join(audit.run("why", "erased").stdout.split())


def test_a_try_again_outside_an_action_block_is_still_a_finding(audit, site):
    with audit.executor() as executor, run("pay"):
        session = recorded_session(executor)
        with pytest.raises(requests.ConnectionError) as first:
            session.post(site.url("drop"))
        with pytest.raises(requests.ConnectionError) as second:
            session.post(site.url("drop"))
    assert action_id_of(second.value) in audit.findings(action_id_of(first.value))["retry_after_timeout"]
    assert "retry_after_timeout" not in audit.findings(action_id_of(second.value))


def test_records_explain_an_action_whose_spans_never_came(audit, site):
    action_id = decided(audit, site, "approve")
    [found] = explain(connect_rows(audit.data), "run_approve").actions
    assert (found.action_id, found.evidence, found.tool_chain) == (action_id, "executor", ["deploy"])
    [approval] = found.approvals
    assert (approval.evidence, approval.approver) == ("signed", "release-approver")
    assert [(step.state, step.approval_seq) for step in found.steps] == [("planned", None), ("completed", approval.seq)]
    assert audit.findings(action_id) == {}
    shown = audit.run("why", found.span_id).stdout
    assert "(signed) approved by release-approver" in shown
    assert "is not in the store" in shown


def test_spans_cannot_finish_or_approve_an_executors_action(audit, site):
    action_id = decided(audit, site, "deny")
    said = {"approval.action_id": action_id, "approval.decision": "approved", "approval.approver": "nobody"}
    audit.export(otlp.request(otlp.action(action_id, trace=2), otlp.span("approval", said, trace=2)))
    assert list(audit.findings(action_id)) == ["conflicting_action_id"]

    graph = Graph(audit.data)
    found = graph.one("actions", action_id=action_id)
    assert (found["state"], found["refusal"], found["attempts"], found["host"]) == ("refused", "denied", 0, "127.0.0.1")
    assert (found["approval"], found["approver"], found["approval_evidence"]) == ("denied", None, "signed")
    assert graph.one("requests", action_id=action_id, evidence="declared")["class"] == "outranked"


def test_a_stock_span_round_an_executors_attempt_is_a_repeat(audit, site):
    with audit.executor() as executor, run("release"):
        action_id = action_id_of(recorded_session(executor).post(site.url()))
    sent = audit.bodies(action_id)[-1]
    ids = {"trace": int(sent["trace_id"], 16), "id": int(sent["parent_span_id"], 16)}
    audit.export(otlp.request(otlp.span("POST", {"http.method": "POST", "http.url": site.url()}, kind=3, **ids)))
    audit.settle()
    graph = Graph(audit.data)
    assert graph.one("attempts", trace_id=sent["trace_id"])["evidence"] == "executor"
    assert graph.one("requests", trace_id=sent["trace_id"], evidence="inferred")["repeat_of"] == action_id
