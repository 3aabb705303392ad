import itertools
import json
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import grpc
import msgspec
import pytest

from sealspan import executor_pb2 as pb
from sealspan import times
from sealspan.config import ConfigError, load_config
from sealspan.errors import SealspanError
from sealspan.journal.approvals import Decision, Policy
from sealspan.journal.note import Note, Signer
from sealspan.journal.record import ERASABLE_KINDS
from sealspan.receiver.executor import books
from sealspan.receiver.executor.ledger import Ledger
from tests.boundary.support import APPROVER, policy
from tests.support.receiver import cli, eventually


def test_an_approval_is_spent_once_however_many_race_for_it(service):
    plan = service.plan().decided(attempts=2)
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda _: service.call("Begin", plan.attempt()), range(16)))
    assert sorted(reply.attempt for reply in replies if reply.verdict == pb.BeginReply.SEND) == [1, 2]
    assert (plan.request().status, plan.request().shown.earlier_attempts) == ("pending", 2)


def test_an_approval_is_for_its_action_alone(service):
    service.plan().decided()
    assert service.plan().begin() == "pending"


def test_a_restart_neither_loses_nor_revives(service):
    pending, approved, denied = service.plan(), service.plan().decided(), service.plan().decided("deny")
    used = service.plan().decided()
    assert (pending.begin(), used.begin()) == ("pending", "send")
    revoked = service.plan().decided()
    service.approvals.revoke(revoked.request(), APPROVER)
    request_id = pending.request().id

    service.start()
    assert service.call("Begin", used.last) == used.reply
    verdicts = [plan.begin() for plan in (pending, approved, denied, used, revoked)]
    assert verdicts == ["pending", "send", "denied", "pending", "revoked"]
    assert pending.request().id == request_id


def test_a_restart_reads_back_only_as_far_as_a_request_can_live(service, advance, monkeypatch):
    monkeypatch.setattr(books, "RECENT_RECORDS", 2)
    for _ in range(5):
        service.plan().decided()
    advance(6 * 60)
    plan = service.plan().decided()
    for _ in range(5):
        service.plan("open").begin()

    read, original = [], Ledger.read
    monkeypatch.setattr(Ledger, "read", lambda self, record: read.append(record) or original(self, record))
    service.start()
    assert read[0].body["action"]["action_id"] == plan.key.action_id
    assert plan.begin() == "send"


def test_no_erasure_revives_an_approval(service):
    used, revoked = service.plan().decided(), service.plan().decided()
    used.begin()
    service.approvals.revoke(revoked.request(), APPROVER)
    records, now = service.records(), times.format_time(times.now())
    erasable = [record.seq for record in records if record.kind in ERASABLE_KINDS]

    statuses = set()
    for count in range(len(erasable) + 1):
        for erased in itertools.combinations(erasable, count):
            ledger = Ledger(0, len(records))
            for record in records:
                ledger.read(msgspec.structs.replace(record, body_json=None) if record.seq in erased else record)
            statuses |= {r.status(now, Policy((str(APPROVER.verifier),))) for r in ledger.requests.values()}
    assert statuses == {"used", "revoked"}


def test_a_commit_that_failed_after_landing_is_not_spent_again(service, monkeypatch):
    plan, session = service.plan().decided(), service.store._session
    commit = session.commit

    def land_then_fail(commits):
        commit(commits)
        raise OSError("Input/output error")

    monkeypatch.setattr(session, "commit", land_then_fail)
    with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
        plan.begin()
    unanswered = plan.last
    eventually(lambda: service.store.generation == 1 and service.store._session is not session)
    assert service.call("Begin", unanswered).attempt == 1
    assert plan.begin() == "pending"


def test_requests_and_approvals_expire(service, advance):
    approved, waiting = service.plan().decided(valid_for=timedelta(minutes=5)), service.plan()
    waiting.begin()
    advance(6)
    assert (approved.request().status, approved.begin()) == ("expired", "pending")
    advance(240)
    with pytest.raises(SealspanError, match="already expired"):
        service.approvals.approve(waiting.request(), APPROVER)
    advance(70)
    assert service.approvals.requests() == []


def test_a_decision_on_a_replaced_request_is_refused(service):
    plan = service.plan().decided()
    first = plan.request()
    assert (plan.begin(), plan.begin()) == ("send", "pending")
    with pytest.raises(SealspanError, match="withdrawn or replaced"):
        service.approvals.approve(first, APPROVER)


def test_only_a_listed_key_signing_what_was_shown_counts(service):
    plan = service.plan()
    plan.begin()
    shown, soon = plan.request().shown, times.format_time(times.now() + 60 * 10**9)
    good = Decision.on(shown, "approved", 1, soon)
    for note, cause in [
        (good.sign(Signer.generate(APPROVER.verifier.name)), "not signed by any approver"),
        (Note(good.text().replace('"attempts":1', '"attempts":2'), good.sign(APPROVER).signatures), "is not valid"),
        (Decision.on(msgspec.structs.replace(shown, impact="Harmless"), "approved", 1, soon).sign(APPROVER), "no open"),
        (msgspec.structs.replace(good, host="other.example.com").sign(APPROVER), "no open"),
        (Decision.on(shown, "approved", 1, "9999" + soon[4:]).sign(APPROVER), "lasts longer"),
        (Decision.on(shown, "approved", 1, "1999" + soon[4:]).sign(APPROVER), "has expired"),
        ("approved", "not a signed note"),
    ]:
        with pytest.raises(grpc.RpcError, match=cause):
            service.call("Decide", pb.DecideRequest(note=str(note)))
    assert plan.begin() == "pending"

    padded = pb.DecideRequest(note=str(Note.sign(good.text(), Signer.generate("unchecked-text"), APPROVER)))
    assert service.call("Decide", padded) == service.call("Decide", padded)
    [record] = service.records("approval")
    assert record.body["approval"]["note"] == str(good.sign(APPROVER))


def test_the_policy_is_journaled_when_it_changes_and_a_removed_approver_no_longer_counts(service):
    plan = service.plan().decided()
    service.start()
    assert len(service.records("policy")) == 1
    service.start(policy(approver=Signer.generate("security-approver")))
    assert plan.begin() == "pending"
    service.start("")
    assert service.plan().begin() == "send"
    assert [len(record.body["approvers"]) for record in service.records("policy")] == [1, 1, 0]


def test_the_limit_on_pending_requests_and_giving_up(service):
    service.start(policy("max_pending = 2"))
    first, second, third = (service.plan() for _ in range(3))
    assert [plan.begin() for plan in (first, second, third)] == ["pending", "pending", "too_many_pending"]
    assert first.begin(refusal="approval_timeout") == "approval_timeout"
    assert third.begin() == "pending"
    assert [request.shown.action_id for request in service.approvals.requests()] == [
        second.key.action_id,
        third.key.action_id,
    ]


def test_an_approver_sees_concrete_values_but_no_secrets(service):
    token, plan = "ghp_" + "aB3" * 12, service.plan()
    preview = pb.Preview(
        operation=f"DELETE https://api.example.com:443/v1/users/81726354?env=prod&token={token}",
        headers=["authorization: Basic dXNlcjpodW50ZXIy", "cookie: sid=8f3k2l9s0d1f", "x-force: true"],
        body=json.dumps({"password": "hunter2", "account": 99887766, "notes": "x " * 9000}),
        impact=f"Deletes a user, using {token}",
    )
    plan.begin(preview=preview)
    shown = plan.request().shown
    assert "/v1/users/81726354?env=prod&token=[REDACTED:" in shown.operation
    assert shown.headers[-1] == "x-force: true"
    assert "99887766" in shown.body
    assert shown.body.endswith("[THE REST IS NOT SHOWN]")
    journal = b"".join(record.body_json for record in service.records()).decode()
    assert not [secret for secret in (token, "hunter2", "dXNlcjpodW50ZXIy", "8f3k2l9s0d1f") if secret in journal]


@pytest.mark.parametrize(
    "rule", ['hosts = ["https://api.example.com"]', 'hosts = ["api.example.com:443"]', 'methods = ["POST,PUT"]']
)
def test_a_rule_that_could_never_match_is_refused(tmp_path, rule):
    (tmp_path / "sealspan.toml").write_text(policy() + rule)
    with pytest.raises(ConfigError, match=r"approvals\.rules\[0\]"):
        load_config(tmp_path / "sealspan.toml")


def withdrawal(plan):
    return plan.outcome(state="cancelled", sent_seq=None, http_status=None, ended_at_unix_nano=times.now())


def test_a_late_withdrawal_counts_once(service):
    plan = service.plan()
    plan.begin()
    late = withdrawal(plan)
    service.start()
    service.call("Finish", late)
    assert (service.approvals.requests(), plan.begin()) == ([], "pending")
    service.call("Finish", late)
    assert plan.request().status == "pending"
    assert [body["outcome"].get("reason") for body in plan.bodies()] == [None, "cancelled"]


def test_a_late_withdrawal_spares_a_newer_request(service, advance):
    plan = service.plan()
    plan.begin()
    late = withdrawal(plan)
    advance(241)
    assert plan.begin() == "pending"
    service.call("Finish", late)
    assert (plan.request().status, len(plan.bodies())) == ("pending", 1)


@pytest.mark.parametrize(("verb", "verdict"), [("approve", "send"), ("deny", "denied")])
def test_a_late_withdrawal_undoes_no_decision(service, verb, verdict):
    plan = service.plan().decided(verb)
    service.call("Finish", withdrawal(plan))
    assert plan.begin() == verdict


def test_an_approver_gets_the_addresses_that_the_store_does_not(service):
    body = json.dumps({"to": ["ceo@corp.example"], "bcc": "spy@rival.example", "password": "wal@nut.example"})
    plan, expected = service.plan(), ("ops%40corp.example", "ceo@corp.example", "spy@rival.example")
    plan.begin(preview=pb.Preview(operation="POST https://api.example.com:443/send?cc=ops%40corp.example", body=body))
    assert plan.request().addresses == expected
    assert "spy@rival.example" in cli("approvals", "show", plan.key.action_id, "--endpoint", service.address).stdout
    service.approvals.approve(plan.request(), APPROVER)
    assert (plan.request().addresses, plan.begin()) == ((), "send")
    service.stop()
    assert [cli("scan", address, "--data", service.layout.root).exit_code for address in expected] == [0, 0, 0]


def test_a_reader_gets_no_addresses(service):
    plan = service.start('[access]\nlocal_rights = ["execute", "read"]\n' + policy()).plan()
    plan.begin(preview=pb.Preview(body="to ceo@corp.example"))
    assert (plan.request().shown.body, plan.request().addresses) == ("to [REDACTED:email]", ())
