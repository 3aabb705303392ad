import threading

import grpc
import pytest

from sealspan import executor_pb2 as pb
from sealspan.boundary.approver import Approvals
from sealspan.errors import SealspanError
from sealspan.journal.note import Signer
from sealspan.receiver.access import token_hash
from sealspan.receiver.executor import books, handler
from tests.boundary.support import APPROVER, policy
from tests.support.receiver import eventually

RIGHTS = {
    "agent": ["execute"],
    "gateway": ["execute", "vouch"],
    "greedy": ["execute", "approve", "read"],
    "release-approver": ["execute", "approve", "read"],
    "reader": ["read"],
    "sender": ["send"],
}
# Here each caller's token is its name.
WITH_TOKENS = policy() + "".join(
    f'[[access.callers]]\nname = "{name}"\nrights = {rights}\ntoken_sha256 = "{token_hash(name)}"\n'
    for name, rights in RIGHTS.items()
)


def test_planned_and_sent_share_one_commit_and_repeats_add_nothing(service):
    plan = service.plan("open")
    assert plan.begin() == "send"
    assert service.call("Begin", plan.last) == plan.reply
    for _ in range(2):
        service.call("Finish", plan.outcome())
    planned, sent, completed = service.records("action")
    assert planned.received_at == sent.received_at < completed.received_at
    with pytest.raises(grpc.RpcError, match="already used"):
        service.call("Begin", plan.last)


def test_an_outcome_finds_its_attempt_however_late_it_comes(service, monkeypatch):
    plan, other = service.plan("open"), service.plan("open")
    plan.begin()
    other.begin()
    monkeypatch.setattr(books, "RECENT_RECORDS", 0)
    service.start()
    with pytest.raises(grpc.RpcError, match="not this attempt's record"):
        service.call("Finish", plan.outcome(action_key=other.key.secret))
    for _ in range(2):
        service.call("Finish", plan.outcome())
    assert [body["outcome"]["state"] for body in plan.bodies()] == ["planned", "sent", "completed"]


def test_a_large_record_is_read_back_for_its_outcome(service):
    plan = service.plan("open")
    plan.begin(origin={"tool_chain": ["a long name " * 20] * 60})
    service.call("Finish", plan.outcome())
    assert [len(body["tool_chain"]) for body in plan.bodies()] == [60] * 3


def test_rights_are_separate(service):
    service.start(WITH_TOKENS)
    calls = {"Begin": service.plan("open").attempt(), "ListRequests": b"", "Decide": pb.DecideRequest(note="x")}

    def may(method, token):
        try:
            service.call(method, calls[method], token)
        except grpc.RpcError as error:
            return error.code() not in (grpc.StatusCode.PERMISSION_DENIED, grpc.StatusCode.UNAUTHENTICATED)
        return True

    allowed = {
        token: [method for method in calls if may(method, token)] for token in ("agent", "reader", "sender", "x", None)
    }
    assert allowed == {"agent": ["Begin"], "reader": ["ListRequests"], "sender": [], "x": [], None: []}


def test_nobody_approves_their_own_request(service):
    service.start(WITH_TOKENS)
    for requester, deliverer in ("greedy", "greedy"), ("release-approver", "greedy"):
        plan = service.plan(token=requester)
        plan.begin()
        with (
            Approvals(service.address, token=deliverer) as approvals,
            pytest.raises(SealspanError, match="whoever asked"),
        ):
            approvals.approve(approvals.find(plan.key.action_id), APPROVER)

    plan = service.plan(token="agent")
    plan.begin()
    with Approvals(service.address, token="release-approver") as approvals:
        approvals.approve(approvals.find(plan.key.action_id), APPROVER)
    assert plan.begin() == "send"


def test_another_reporter_can_finish_an_action_only_with_its_key(service):
    service.start(WITH_TOKENS)
    plan = service.plan("open", "agent")
    plan.begin()
    with pytest.raises(grpc.RpcError, match="not this attempt's record"):
        service.call("Finish", plan.outcome(action_key=bytes(32)), "greedy")
    service.call("Finish", plan.outcome(), "gateway")
    assert [body["reporter"] for body in plan.bodies()] == ["agent", "agent", "gateway"]


def test_only_a_trusted_reporter_vouches_for_its_caller(service):
    service.start(WITH_TOKENS)
    for token, source in ("agent", "unverified_input"), ("gateway", "authenticated_mcp_client"):
        plan = service.plan(token=token)
        plan.begin(origin={"upstream_context_source": "authenticated_mcp_client"})
        assert plan.bodies()[-1].get("vouched", False) == (token == "gateway")
        assert service.records("approval_request")[-1].body["request"]["upstream_context_source"] == source


def test_every_free_text_is_redacted(service):
    token, plan = "ghp_" + "aB3" * 12, service.plan("open")
    origin = {"root_run_id": token, "tool_chain": ["release", token], "service": token, "process": token}
    texts = dict.fromkeys(("credential_ref", "method", "path", "idempotency_key", "account", "command_template"), token)
    plan.begin(origin=origin, operation={**texts, "header_names": [token]})
    service.call("Finish", plan.outcome(error_type=token))
    assert token not in str(plan.bodies())
    assert (plan.bodies()[-1]["redaction"], plan.bodies()[-1]["tool_chain"][0]) == ("redacted", "release")


@pytest.mark.parametrize(
    ("change", "field"),
    [
        ({"action_key": b"short"}, "action_key"),
        ({"attempt_id": "private words"}, "attempt_id"),
        ({"refusal": "private words"}, "refusal"),
        ({"origin": {"trace_id": "private words"}}, "trace_id"),
        ({"operation": {"host": "API.example.com"}}, "host"),
        ({"operation": {"host": "api.example.com."}}, "host"),
        ({"operation": {"port": 70000}}, "port"),
        ({"operation": {"body_digest": "private words"}}, "body_digest"),
        ({"preview": {"body_bytes": 2**60}}, "body_bytes"),
        ({"forensic_copy": {"ciphertext": b"x", "recipient": "0" * 64, "retention_seconds": 9}}, "reason"),
    ],
)
def test_a_bad_call_names_its_field_and_writes_nothing(service, change, field):
    with pytest.raises(grpc.RpcError) as caught:
        service.plan("open").begin(**change)
    assert (caught.value.code(), caught.value.details()) == (
        grpc.StatusCode.INVALID_ARGUMENT,
        f"{field} is missing or not valid",
    )
    assert service.records("action") == []


def test_calls_that_never_finish_arriving_do_not_keep_the_workers(service, monkeypatch):
    monkeypatch.setattr(handler, "UPLOAD_SECONDS", 0)
    released = threading.Event()
    try:
        stalled = service.stream("Begin").future(iter(released.wait, True))
        eventually(lambda: service.stream("Unknown").future(iter([b""])).exception() and stalled.done())
    finally:
        released.set()
    assert stalled.code() is grpc.StatusCode.CANCELLED


def test_an_unusable_approver_key_stops_the_start(service):
    with pytest.raises(SealspanError, match=r"approvers\[0\].*private key"):
        service.start(f'[approvals]\napprovers = ["{Signer.generate("approver").private_text()}"]')
