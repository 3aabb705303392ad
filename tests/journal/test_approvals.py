import copy

import msgspec
import pytest

from sealspan.journal.approvals import ApprovalChecker, Decision, Policy, Request, Rule, concerns_approvals
from sealspan.journal.chain import DamageError
from sealspan.journal.note import MalformedNoteError, Note, Signer
from sealspan.journal.record import Record
from sealspan_processors.canonical import canonical

APPROVER, STRANGER = Signer.generate("release-approver"), Signer.generate("release-approver")
EARLY, EXPIRY = "2027-01-02T10:00:00.000000000Z", "2027-01-02T11:00:00.000000000Z"
TARGET = {
    "action_id": "act_" + "1" * 32,
    "protocol": "https",
    "host": "api.example.com",
    "port": 443,
    "credential_ref": "deploy-token",
    "commitment": "2" * 64,
}
TRACE = "3" * 32
REQUEST = Request(
    **TARGET,
    trace_id=TRACE,
    channel="http",
    operation="POST https://api.example.com:443/v1/cafe\u0301",
    attempts=1,
    reporter="agent",
    requested_at=EARLY,
    expires_at=EXPIRY,
    approval_seconds=3600,
    nonce="4" * 32,
)


def policy(*signers):
    return "policy", {"approvers": [str(s.verifier) for s in signers], "rules": [{"credentials": ["deploy-*"]}]}


def request(shown=REQUEST):
    return "approval_request", {"request": msgspec.to_builtins(shown)}


def decision(verdict="approved", signer=APPROVER, request_seq=1, attempts=1, **changes):
    made = Decision.on(REQUEST, verdict, *((attempts, EXPIRY) if verdict == "approved" else ()))
    fields = {**made.summary(signer.verifier.name), "note": str(made.sign(signer)), "request_seq": request_seq}
    return "approval", {"evidence": "signed", "approval": fields | changes}


def sent(trace_id=TRACE, **changes):
    action = {**TARGET, "channel": "http", "approval_required": True, "approval_seq": 2, "authorized_at": EARLY}
    body = {"evidence": "executor", "trace_id": trace_id, "action": action | changes, "outcome": {"state": "sent"}}
    return "action", body


def erased(entry):
    return entry[0], None


def records(entries):
    return [
        Record(seq, "", "", entry[0], EARLY, entry[1] and canonical(entry[1]))
        for seq, entry in enumerate(entries)
        if entry
    ]


def check(*entries, complete=range(100)):
    checker = ApprovalChecker(complete)
    for record in records(entries):
        checker.feed(record)
    return checker


APPROVED = policy(APPROVER), request(), decision()


def test_an_approved_send_is_matched():
    checker = check(*APPROVED, sent())
    assert (checker.decisions_verified, checker.sends_matched, checker.unchecked) == (1, 1, [])


def test_a_worker_sends_under_the_trace_that_planned():
    assert check(*APPROVED, sent("5" * 32, plan_trace_id=TRACE)).sends_matched == 1


def test_an_approval_covers_its_stated_attempts():
    assert check(policy(APPROVER), request(), decision(attempts=2), sent(), sent()).sends_matched == 2


@pytest.mark.parametrize(
    ("entries", "fault"),
    [
        ((policy(APPROVER), request(), decision(signer=STRANGER)), "not signed by any approver"),
        ((policy(APPROVER), request(), policy(STRANGER), decision()), "not signed by any approver"),
        ((None, request(), decision()), "not signed by any approver"),
        ((policy(APPROVER), request(), decision(approver="security")), "not those that the approver signed"),
        ((policy(APPROVER), request(), decision(host="other.example.com")), "not those that the approver signed"),
        ((policy(APPROVER), request(msgspec.structs.replace(REQUEST, impact="Harmless")), decision()), "other than"),
        ((policy(APPROVER), request(), decision(request_seq=0)), "not an earlier request"),
        ((policy(APPROVER), request(), decision(request_seq=9)), "not an earlier request"),
        ((policy(APPROVER), request(), decision("denied"), decision()), "already decided"),
        ((*APPROVED, sent(), decision()), "already decided"),
        ((*APPROVED, request(), decision(request_seq=3)), "already decided"),
        ((*APPROVED, sent(), sent()), "used up"),
        ((*APPROVED, decision("revoked"), sent()), "revoked"),
        (
            (*APPROVED, erased(decision("revoked")), ("approval_use", {"request_seq": 1, "use": "revoked"}), sent()),
            "revoked",
        ),
        ((*APPROVED, sent(authorized_at=EXPIRY)), "expired"),
        ((*APPROVED, policy(STRANGER), sent()), "no longer listed"),
        ((*APPROVED, sent("5" * 32)), "another action"),
        ((*APPROVED, sent(approval_seq=None)), "without the approval"),
        ((*APPROVED, sent(approval_seq=None, approval_required=None)), "without the approval"),
        ((policy(APPROVER), request(), decision("denied"), sent()), "not an earlier approval"),
        ((*APPROVED, sent(approval_seq="2")), "not a valid action record"),
        ((policy(APPROVER), request(), ("approval", {"evidence": "signed"})), "not a valid approval record"),
    ],
)
def test_the_faulty_record_is_named(entries, fault):
    with pytest.raises(DamageError, match=fault) as caught:
        check(*entries)
    assert caught.value.seq == len(entries) - 1


@pytest.mark.parametrize("field", TARGET)
def test_every_part_of_the_target_is_bound(field):
    with pytest.raises(DamageError, match="another action"):
        check(*APPROVED, sent(**{field: TARGET[field] + TARGET[field]}))


def test_an_edited_note_fails_its_signature():
    kind, body = copy.deepcopy(decision())
    body["approval"] |= {"attempts": 9, "note": body["approval"]["note"].replace('"attempts":1', '"attempts":9')}
    with pytest.raises(DamageError, match="signature"):
        check(policy(APPROVER), request(), (kind, body))


def test_what_cites_an_erased_or_withheld_record_is_unchecked():
    assert check(policy(APPROVER), erased(request()), decision(), sent()).unchecked == [2]
    assert check(policy(APPROVER), request(), erased(decision()), sent()).unchecked == [3]
    bundle = check(policy(APPROVER), None, None, sent(), complete=range(0))
    assert (bundle.unchecked, bundle.sends_matched) == ([3], 0)


def test_a_bundle_cannot_pass_off_a_denial_as_a_withheld_approval():
    with pytest.raises(DamageError, match="not an earlier approval"):
        check(policy(APPROVER), request(), decision("denied"), sent(), complete=range(0))


def test_senders_claims_are_not_its_business():
    claims = [
        ("approval", {"evidence": "declared", "approval": {"decision": "approved", "approver": '"evidence":"signed"'}}),
        ("action", {**sent(approval_seq=None)[1], "evidence": "declared"}),
    ]
    assert not any(map(concerns_approvals, records(claims)))
    assert check(policy(APPROVER), *claims).decisions_verified == 0


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace("v1", "v2"),
        lambda text: text.removeprefix("sealspan approval v1\n"),
        lambda text: text.replace(":", ": ", 1),
        lambda text: text.replace('"attempts":1,', ""),
        lambda text: text.replace('"approved"', '"denied"'),
        lambda text: text.replace('{"', '{"a":"unchecked text","'),
        lambda text: text + "more\n",
    ],
)
def test_a_decision_has_one_spelling(edit):
    with pytest.raises(MalformedNoteError):
        Decision.parse(Note.sign(edit(Decision.on(REQUEST, "approved", 1, EXPIRY).text()), APPROVER))


@pytest.mark.parametrize(
    ("rule", "needed"),
    [
        (Rule(), True),
        (Rule(hosts=("*.EXAMPLE.com",)), True),
        (Rule(hosts=("example.com",)), False),
        (Rule(hosts=("api.*",), methods=("get",)), False),
        (Rule(hosts=("api.*",), methods=("get", "p?st")), True),
        (Rule(methods=("[P]OST",)), False),
        (Rule(credentials=("*",)), False),
        (Rule(channels=("ssh",)), False),
    ],
)
def test_rules(rule, needed):
    action = {"credential_ref": "", "host": "api.example.com", "method": "POST", "channel": "http"}
    assert Policy(rules=(rule,)).requires_approval(**action) is needed
    by_alias = action | {"host": "192.0.2.1", "host_alias": action["host"]}
    assert Policy(rules=(rule,)).requires_approval(**by_alias) is needed


@pytest.mark.parametrize(
    "respelled", [b'"evidence": "executor"', b'"evidence":"\\u0065xecutor"', b'"evidence":"executor","evidence":"x"']
)
def test_another_spelling_of_a_send_does_not_escape_the_check(respelled):
    [record] = records([sent()])
    record.body_json = record.body_json.replace(b'"evidence":"executor"', respelled)
    with pytest.raises(DamageError, match="not in canonical form"):
        ApprovalChecker().feed(record)
