"""The approver's commands, and an executor that waits for them."""

import asyncio
import contextvars
import itertools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import httpx2
import pytest
import trustme

from sealspan.boundary import (
    ActionRefusedError,
    ApprovalPendingError,
    Executor,
    ReceiverRejectedError,
    ReceiverUnavailableError,
    action,
    action_id_of,
)
from sealspan.boundary.channel import Channel
from sealspan.boundary.httpx2 import AsyncTransport
from sealspan.boundary.requests import recorded_session
from sealspan.journal.keys import load_signer, save_signer
from tests.boundary.support import APPROVER, Audit
from tests.support.receiver import cli, eventually
from tests.support.tools import ROOT


@pytest.fixture
def approvals(audit, tmp_path, monkeypatch):
    save_signer(tmp_path / "approver.key", APPROVER)
    monkeypatch.setenv("SEALSPAN_APPROVER_KEY", str(tmp_path / "approver.key"))
    return lambda *arguments, **options: cli("approvals", *arguments, "--endpoint", audit.grpc, **options)


@pytest.fixture
def pending(executor, site):
    """A request that waits, and a way to try its action again."""

    def send():
        return recorded_session(executor, credential=site.credential("guarded")).delete(site.url("users/81726354"))

    with action("Deletes a user\nstatus: approved\x1b[2J", wait=0):
        with pytest.raises(ApprovalPendingError) as caught:
            send()
        yield caught.value, send


def test_list_show_approve(approvals, pending, site):
    request, send = pending
    listed = {row["id"]: row for row in json.loads(approvals("list", "--format", "json").stdout)}
    assert listed[request.request_id]["operation"] == f"DELETE {site.url('users/81726354')}"
    shown = approvals("show", request.action_id).stdout
    fields = dict(line.split(None, 1) for line in shown.splitlines() if not line.startswith(" "))
    assert fields.items() >= {"status:": "pending", "channel:": "http", "credential_ref:": "guarded"}.items()
    assert fields["process:"].endswith(f"pid {os.getpid()}")
    assert "\x1b" not in shown + approvals("list").stdout

    assert approvals("approve", request.action_id, input="n\n").exit_code != 0
    assert "at most 1:00:00" in approvals("approve", request.request_id, "--valid-for", "2h").stderr
    assert approvals("approve", request.request_id, "--attempts", "2", "--valid-for", "90s").exit_code == 0
    assert request.request_id not in approvals("list").stdout
    assert "revoke it instead" in approvals("deny", request.request_id).stderr
    assert send().ok
    assert "already used: 1 sent" in approvals("revoke", request.request_id).stderr
    with pytest.raises(ActionRefusedError, match="revoked"):
        send()


def test_deny(approvals, pending):
    request, send = pending
    assert approvals("deny", request.request_id).exit_code == 0
    assert "already denied" in approvals("approve", request.request_id).stderr
    assert approvals("show", "req_unknown").exit_code == 2
    with pytest.raises(ActionRefusedError, match="denied"):
        send()


def test_keygen(tmp_path):
    made = cli("approvals", "keygen", "release-approver", "-o", tmp_path / "key")
    assert made.stdout.strip() == str(load_signer(tmp_path / "key").verifier)
    assert "never overwritten" in cli("approvals", "keygen", "other", "-o", tmp_path / "key").stderr


def test_giving_up_or_being_cancelled_withdraws_the_request(audit, approvals, executor, site):
    credential = site.credential("guarded")
    with action(wait=0.05) as impatient, pytest.raises(ActionRefusedError, match="in time"):
        recorded_session(executor, credential=credential).post(site.url())

    async def cancel_while_waiting():
        async with httpx2.AsyncClient(transport=AsyncTransport(executor, credential=credential)) as client:
            task = asyncio.create_task(client.post(site.url()))
            await asyncio.to_thread(eventually, lambda: audit.bodies(cancelled.action_id))
            task.cancel()

    with action() as cancelled:
        asyncio.run(cancel_while_waiting())
    for plan in impatient, cancelled:
        assert audit.states(plan.action_id) == ["planned", "refused"]
        assert approvals("show", plan.action_id).exit_code == 2


def test_erasure_revives_no_approval_and_a_waiting_tool_does_not_undo_it(audit, executor, site, pending):
    def erase(*what):
        assert audit.run("erase", *what, "--by", "privacy-officer", "--reason", "a test", "--yes").exit_code == 0

    request, send = pending
    audit.decide("approve", request.action_id)
    send()
    erase("--span", audit.bodies(request.action_id)[-1]["span_id"])
    assert audit.states(request.action_id) == ["planned"]
    with pytest.raises(ApprovalPendingError):
        send()

    with ThreadPoolExecutor(1) as pool, action() as plan:
        session = recorded_session(executor, credential=site.credential("guarded"))
        waiting = pool.submit(contextvars.copy_context().run, session.post, site.url(), timeout=30)
        eventually(lambda: audit.bodies(plan.action_id))
        erase("--action", plan.action_id)
        assert waiting.exception(30).reason == "request_gone"
    assert audit.bodies(plan.action_id) == audit.bodies(plan.action_id, "approval_request") == []


def test_a_wait_outlives_a_crash_of_the_receiver(own_audit, site):
    with own_audit.executor(timeout=0.3) as executor, ThreadPoolExecutor(1) as pool, own_audit.approvals() as approvals:
        waiting = pool.submit(recorded_session(executor, credential=site.credential("guarded")).post, site.url())
        [request] = eventually(approvals.requests)
        own_audit.kill()
        own_audit.start()
        approvals.approve(request, APPROVER)
        assert own_audit.states(action_id_of(waiting.result(30))) == ["planned", "sent", "completed"]


def test_mutual_tls_and_a_token_come_from_the_standard_variables(tmp_path, site, monkeypatch):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    for name, identity in ("server", "127.0.0.1"), ("client", "agent.example.com"):
        issued = authority.issue_cert(identity)
        issued.cert_chain_pems[0].write_to_path(tmp_path / f"{name}.pem")
        issued.private_key_pem.write_to_path(tmp_path / f"{name}.key")
    audit = Audit(tmp_path, '[tls]\ncert_file = "server.pem"\nkey_file = "server.key"\nclient_ca_file = "ca.pem"\n')
    token = cli("token", "release-agent", "--right", "execute", "--config", audit.config_file).stdout.strip()

    def send(**variables):
        for name, value in variables.items():
            monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", str(value))
        with Executor(spool=tmp_path) as executor:
            return recorded_session(executor).post(site.url())

    with audit:
        with pytest.raises(ReceiverRejectedError, match="not trusted"):
            send(
                ENDPOINT=f"https://{audit.grpc}",
                CLIENT_CERTIFICATE=tmp_path / "client.pem",
                CLIENT_KEY=tmp_path / "client.key",
            )
        with pytest.raises(ReceiverRejectedError, match="Bearer"):
            send(CERTIFICATE=tmp_path / "ca.pem")
        response = send(HEADERS=f"authorization=Bearer%20{token}")
    assert audit.bodies(action_id_of(response))[-1]["reporter"] == "release-agent"
    assert len(site.received()) == 1


def test_the_example_runs(audit, site):
    variables = {
        "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://{audit.grpc}",
        "DEPLOY_URL": site.origin,
        "DEPLOY_TOKEN": "value",
    }
    command = [sys.executable, ROOT / "examples" / "mcp_agent.py"]
    printed = subprocess.run(
        command, env=os.environ | audit.variables() | variables, capture_output=True, text=True, timeout=120
    )
    action_id, _, status, *_, run_id = printed.stdout.replace(":", "").split()
    record = audit.bodies(action_id)[-1]
    assert (status, record["root_run_id"], record["tool_chain"]) == ("200", run_id, ["deploy"])


@pytest.mark.parametrize(
    ("path", "sent", "shown"),
    [
        ("v1/secret/data/db", {"data": {"dsn": "walnut"}}, {"data": {"dsn": "[REDACTED:secret]"}}),
        (
            "namespaces/prod/secrets/db",
            [{"op": "replace", "path": "/data/dsn", "value": "d2FsbnV0"}],
            [{"op": "replace", "path": "/data/dsn", "value": "[REDACTED:secret]"}],
        ),
        (
            "v1/secret/data/hook",
            {"description": "for https://chat.example/hooks/Zq7vXk2LmN9pRt4WyB6cHd8J"},
            {"description": "for https://chat.example/hooks/Zq7v[REDACTED:path]"},
        ),
        ("namespaces/prod/configmaps/db", {"data": {"pool": "small"}}, {"data": {"pool": "small"}}),
    ],
)
def test_what_is_written_to_a_store_of_secrets_is_not_shown(audit, executor, site, path, sent, shown):
    with action(wait=0) as plan, pytest.raises(ApprovalPendingError):
        recorded_session(executor, credential=site.credential("guarded")).put(site.url(path), json=sent)
    [body] = audit.bodies(plan.action_id, "approval_request")
    assert json.loads(body["request"]["body"]) == shown


def end_a_wait_during_an_outage(audit, executor, credential, url, reason):
    """The receiver dies while the current action waits, and stays down until the wait has ended."""

    async def wait():
        async with httpx2.AsyncClient(transport=AsyncTransport(executor, credential=credential)) as client:
            task = asyncio.create_task(client.post(url))
            with audit.approvals() as approvals:
                await asyncio.to_thread(eventually, approvals.requests)
            audit.kill()
            if reason == "cancelled":
                task.cancel()
            await task

    with pytest.raises(asyncio.CancelledError if reason == "cancelled" else ReceiverUnavailableError):
        asyncio.run(wait())


@pytest.mark.parametrize("reason", ["approval_timeout", "cancelled"])
@pytest.mark.parametrize("process_ends", [False, True])
def test_a_wait_that_ends_during_an_outage_is_withdrawn_after_it(own_audit, site, reason, process_ends):
    with ExitStack() as stack, action(wait=1.5) as plan:
        executor = stack.enter_context(own_audit.executor(timeout=0.3))
        end_a_wait_during_an_outage(own_audit, executor, site.credential("guarded"), site.url("walnut"), reason)
        spooled = [path.read_bytes() for path in (own_audit.data.parent / "spool").glob("*/*.outcome")]
        if process_ends:
            stack.close()
        own_audit.start()
        if process_ends:
            stack.enter_context(own_audit.executor())
        approvals = stack.enter_context(own_audit.approvals())
        eventually(lambda: not approvals.requests())

    outcomes = [body["outcome"] for body in own_audit.bodies(plan.action_id)]
    assert outcomes == [{"state": "planned"}, {"state": "refused", "reason": reason}]
    assert (bool(spooled), b"walnut" in b"".join(spooled), site.received()) == (True, False, [])


def test_a_late_withdrawal_does_not_close_the_request_of_a_later_try(own_audit, site):
    credential = site.credential("guarded")
    with own_audit.executor() as later:  # Made first, so that it starts no delivery of its own.
        with action() as plan, own_audit.executor(timeout=0.3) as executor:
            end_a_wait_during_an_outage(own_audit, executor, credential, site.url(), "cancelled")
        own_audit.start()
        plan.wait = 0

        async def try_again():
            async with httpx2.AsyncClient(transport=AsyncTransport(later, credential=credential)) as client:
                await client.post(site.url())

        with plan.resume(), pytest.raises(ApprovalPendingError):
            asyncio.run(try_again())
        assert later.flush() == 0
    assert (own_audit.states(plan.action_id), own_audit.status(plan.action_id)) == (["planned", "refused"], "pending")


@pytest.mark.parametrize("interrupted_call", [2, 3], ids=["opening", "polling"])
def test_an_interrupt_during_a_call_to_the_receiver_withdraws_too(audit, executor, site, monkeypatch, interrupted_call):
    call, numbers = Channel.call, itertools.count(1)

    def call_then_interrupt(*arguments):
        reply = call(*arguments)
        if next(numbers) == interrupted_call:
            raise KeyboardInterrupt
        return reply

    monkeypatch.setattr(Channel, "call", call_then_interrupt)
    with action() as plan, pytest.raises(KeyboardInterrupt):
        recorded_session(executor, credential=site.credential("guarded")).post(site.url())
    assert audit.states(plan.action_id) == ["planned", "refused"]
    with audit.approvals() as approvals:
        assert plan.action_id not in [request.shown.action_id for request in approvals.requests()]
