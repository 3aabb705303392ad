"""What goes wrong in a release, with real processes. The two scenarios that need MCP are in test_mcp.py."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest
from opentelemetry import context

from sealspan.boundary import (
    ActionRefusedError,
    ApprovalPendingError,
    Credential,
    ReceiverUnavailableError,
    Retry,
    action,
    action_id_of,
    delegate,
    local_call,
    run,
)
from sealspan.boundary.requests import recorded_session
from sealspan.boundary.tracing import current_parent
from tests.boundary.support import PROGRAMS, Audit, states
from tests.support.receiver import eventually


@contextmanager
def worker(audit, name, url, ticket):
    command = [sys.executable, PROGRAMS / "worker.py", name, url, ticket]
    with subprocess.Popen(command, env=os.environ | audit.variables()) as process:
        try:
            yield process
        finally:
            process.kill()


def test_scenario_2_a_timeout_and_then_a_retry(audit, executor, site, traced):
    session = recorded_session(executor, credential=site.credential(), retry=Retry(attempts=2, backoff=0))
    with run("release"):
        response = session.post(site.url("hang-once"), json={"version": "1.4.2"}, timeout=1)

    records = audit.evidence(action_id_of(response))
    assert states(records) == ["planned", "sent", "timeout", "sent", "completed"]
    assert [record["action"].get("attempt") for record in records] == [None, 1, 1, 2, 2]
    assert records[2]["outcome"] == {"state": "timeout", "bytes_sent": 20, "error_type": "ReadTimeout"}
    keys = [request["headers"]["idempotency-key"] for request in site.received()]
    assert keys == [records[0]["action"]["idempotency_key"]] * 2
    spans = audit.spans(f"(attributes ->> 'action.action_id') = '{action_id_of(response)}'", 2)
    attempts = {span["attributes"]["action.attempt"]: span["span_id"] for span in spans}
    assert attempts == {1: records[1]["span_id"], 2: records[3]["span_id"]}
    assert "retry_after_timeout" in audit.findings(action_id_of(response))
    assert {body["evidence"] for body in audit.bodies(action_id_of(response))} == {"executor"}


def test_scenario_3_a_worker_is_restarted(audit, site, traced):
    with run("release") as run_id:
        ticket, run_trace = local_call(name="release")(delegate)("purge"), f"{current_parent().trace_id:032x}"
    [queued] = audit.spans(f"trace_id = '{run_trace}' and name = 'delegate purge'")
    action_id = queued["attributes"]["job.action_id"]

    with worker(audit, "worker-1", site.url("hang-once"), ticket):
        eventually(site.received)
    assert states(audit.evidence(action_id)) == ["planned", "sent"]

    with worker(audit, "worker-2", site.url("hang-once"), ticket) as second:
        assert second.wait(60) == 0
    records = audit.evidence(action_id)
    assert states(records) == ["planned", "sent", "sent", "completed"]
    assert [record["action"].get("attempt") for record in records] == [None, 1, 2, 2]
    assert len({request["headers"]["idempotency-key"] for request in site.received()}) == 1
    assert len({run_trace, records[1]["trace_id"], records[2]["trace_id"]}) == 3
    for record in records:
        assert (record["root_run_id"], record["action"]["plan_trace_id"]) == (run_id, run_trace)
        assert record["tool_chain"] == ["release", "purge"]

    [job] = audit.spans(f"span_id = '{records[-1]['parent_span_id']}'")
    assert job["parent_span_id"] is None
    assert [(link["trace_id"], link["span_id"]) for link in job["links"]] == [(run_trace, queued["span_id"])]
    expected = {"edge_type": "delegated_job", "actor.identity": "worker-2", "job.action_id": action_id}
    assert job["attributes"].items() >= expected.items()
    assert job["attributes"]["worker.process"].endswith(f"pid {second.pid}")
    assert records[1]["started_at"] < job["attributes"]["worker.started_at"] < records[2]["started_at"]


@pytest.mark.parametrize(
    "change", ["revoked", "target", "path", "method", "credential", "no credential", "body", "header"]
)
def test_scenario_4_what_was_not_approved_is_not_sent(audit, executor, site, other_site, change):
    def send(url=None, method="POST", ref="guarded", **options):
        session = recorded_session(executor, credential=site.credential(ref, other_site) if ref else None)
        return session.request(method, url or site.url("scale?env=staging"), **{"json": {"replicas": 3}, **options})

    changed = {
        "revoked": {},
        "target": {"url": other_site.url("scale?env=staging")},
        "path": {"url": site.url("scale?env=production")},
        "method": {"method": "DELETE"},
        "credential": {"ref": "guarded-admin"},
        "no credential": {"ref": None},
        "body": {"json": {"replicas": 300}},
        "header": {"headers": {"X-Force": "true"}},
    }[change]
    with action("Adds capacity", wait=0) as plan:
        with pytest.raises(ApprovalPendingError):
            send()
        audit.decide("approve", plan.action_id)
        if change == "revoked":
            audit.decide("revoke", plan.action_id)
        with pytest.raises(ActionRefusedError):
            send(**changed)

    records = audit.evidence(plan.action_id)
    assert states(records) == ["planned", "refused"]
    assert records[-1]["outcome"]["reason"] == ("revoked" if change == "revoked" else "operation_changed")
    assert site.received() == other_site.received() == []


def test_scenario_5_siblings_in_threads_and_revoking_one(audit, executor, site):
    session, plans = recorded_session(executor, credential=site.credential("guarded")), {}

    def branch(name, parent):
        with action(f"Deploys {name}", context=parent) as plans[name]:
            return local_call(name=name)(lambda: (current_parent(), session.post(site.url(name))))()

    with run("release") as run_id, ThreadPoolExecutor(2) as pool:
        kept, stopped = (pool.submit(branch, name, context.get_current()) for name in ("eu", "usa"))
        eventually(lambda: len(plans) == 2)
        audit.decide("revoke", plans["usa"].action_id)
        assert stopped.exception(30).reason == "revoked"
        audit.decide("approve", plans["eu"].action_id)
        parent, response = kept.result(30)

    records = audit.evidence(plans["eu"].action_id)
    assert action_id_of(response) == plans["eu"].action_id
    assert {(r["parent_span_id"], r["root_run_id"], *r["tool_chain"]) for r in records} == {
        (f"{parent.span_id:016x}", run_id, "eu")
    }
    assert states(audit.evidence(plans["usa"].action_id)) == ["planned", "refused"]
    assert [request["path"].rpartition("/")[2] for request in site.received()] == ["eu"]


def test_scenario_6_the_executor_is_killed_between_send_and_outcome(tmp_path, site):
    audit = Audit(tmp_path)
    # Findings give an outcome a minute to arrive, so this receiver lives two minutes ago.
    audit.prelude = "import time; real = time.time_ns; time.time_ns = lambda: real() - 120 * 10**9"
    with audit:
        with worker(audit, "worker-1", site.url("hang"), delegate("purge")):
            eventually(site.received)
        action_id = audit.journal()[1].body["action"]["action_id"]
        assert states(audit.evidence(action_id)) == ["planned", "sent"]
        assert "may have" in audit.findings(action_id)["no_outcome"]


def test_scenario_6_the_receiver_is_down_before_and_after_the_send(own_audit, site):
    own_audit.stop()
    with own_audit.executor(timeout=0.2) as executor, pytest.raises(ReceiverUnavailableError, match="not sent"):
        recorded_session(executor).post(site.url())
    assert site.received() == []

    def kill_receiver():
        own_audit.kill()  # A credential is read after `sent` is durable, just before the request leaves.
        return "value"

    own_audit.start()
    credential = Credential("deploy-token", read=kill_receiver, hosts=[site.origin])
    with own_audit.executor() as executor:
        response = recorded_session(executor, credential=credential).post(site.url("private-name"))
        assert (response.status_code, executor.flush()) == (200, 1)
    [spooled] = (own_audit.data.parent / "spool").glob("*/*")
    assert (spooled.stat().st_mode & 0o777, b"private-name" in spooled.read_bytes()) == (0o600, False)
    assert own_audit.states(action_id_of(response)) == ["planned", "sent"]

    with own_audit.executor():  # As the tool's next start would.
        own_audit.start()
        eventually(lambda: not spooled.exists())
    records = own_audit.evidence(action_id_of(response))
    assert states(records) == ["planned", "sent", "completed"]
    assert records[-1]["outcome"]["http_status"] == 200
