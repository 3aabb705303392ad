"""What approvers ask of the receiver: to list requests, and to journal their signed decisions."""

import msgspec

from sealspan import executor_pb2 as pb
from sealspan import times
from sealspan.config.access import LOCAL
from sealspan.config.approvals import ApprovalsConfig
from sealspan.errors import CheckFailedError, SealspanError
from sealspan.journal.approvals import Decision, Policy, Rule, Use
from sealspan.journal.housekeeping import draft_of
from sealspan.journal.note import BadKeyError, Note, Verifier
from sealspan.journal.record import Draft
from sealspan.receiver.access import Caller, ForbiddenError
from sealspan.receiver.executor.books import Books
from sealspan.receiver.executor.ledger import CLOCK_SKEW_SECONDS, KnownRequest
from sealspan_processors.errors import MalformedRequestError

MAX_NOTE_CHARACTERS = 8192


def policy_of(config: ApprovalsConfig) -> Policy:
    keys = []
    for position, text in enumerate(config.approvers):
        try:
            keys.append(Verifier.parse(text))
        except BadKeyError as error:
            hint = "it takes the line that `sealspan approvals keygen` printed"
            raise SealspanError(f"approvals.approvers[{position}] is not usable ({error}); {hint}") from None
    rules = (Rule(**msgspec.structs.asdict(rule)) for rule in config.rules)
    # Hosts are matched without the dot that may end a full name.
    dotless = (msgspec.structs.replace(rule, hosts=tuple(host.rstrip(".") for host in rule.hosts)) for rule in rules)
    return Policy(tuple(map(str, keys)), tuple(dotless))


class Decisions:
    def __init__(self, books: Books) -> None:
        self._books = books

    def list_requests(self, _: pb.ListRequestsRequest, caller: Caller) -> pb.ListRequestsReply:
        now = times.format_time(times.now())
        return pb.ListRequestsReply(
            requests=[
                pb.ApprovalRequest(
                    shown=request.shown.encode(),
                    status=(status := request.status(now, self._books.policy)),
                    approver=request.approver,
                    attempts_used=request.used,
                    addresses=request.addresses if status == "pending" and "approve" in caller.rights else (),
                )
                for request in self._books.requests()
            ]
        )

    def decide(self, call: pb.DecideRequest, caller: Caller) -> pb.DecideReply:
        note, approver, decision = self._open(call.note)
        with self._books.holding(decision.action_id) as ledger:
            request = ledger.requests.get(decision.action_id)
            if request is None or (request.digest, request.shown.target()) != (decision.shown, decision.target()):
                raise MalformedRequestError("no open request is the one that was signed: it was withdrawn or replaced")
            if (seq := request.decision_seqs.get(note)) is not None:
                return pb.DecideReply(seq=seq)
            self._check_timely(request, decision)
            if decision.decision == "approved":
                _check_independent(request, approver, caller)
            approval = {**decision.summary(approver), "note": note, "request_seq": request.seq}
            body = {"evidence": "signed", "reporter": caller.name, "redaction": "clean", "approval": approval}
            drafts = [Draft("approval", body | request.context)]
            if decision.decision != "approved":
                drafts.append(draft_of("approval_use", Use(request.seq, decision.decision)))
            return pb.DecideReply(seq=self._books.commit(ledger, drafts)[0].seq)

    def _open(self, signed: str) -> tuple[str, str, Decision]:
        """The note, the approver's name and the decision. Other signatures are unchecked text, so they are dropped."""
        if len(signed) > MAX_NOTE_CHARACTERS:
            raise MalformedRequestError("the note is too long to be a decision")
        try:
            note = Note.parse(signed)
            decision = Decision.parse(note)
        except CheckFailedError as error:
            raise MalformedRequestError(str(error)) from None
        try:
            key = self._books.policy.signer_of(note)
        except CheckFailedError as error:
            raise ForbiddenError(str(error)) from None
        own = next(s for s in note.signatures if (s.name, s.key_id) == (key.name, key.key_id))
        return str(Note(note.text, (own,))), key.name, decision

    def _check_timely(self, request: KnownRequest, decision: Decision) -> None:
        now = times.now()
        status = request.status(times.format_time(now), self._books.policy)
        if request.closed or (status != "pending" and decision.decision != "revoked"):
            hint = ": revoke it instead" if (status, decision.decision) == ("approved", "denied") else ""
            raise MalformedRequestError(f"the request is already {status}{hint}")
        latest = now + (request.shown.approval_seconds + CLOCK_SKEW_SECONDS) * 10**9
        if decision.expires_at and not times.format_time(now) < decision.expires_at <= times.format_time(latest):
            raise MalformedRequestError(
                "the approval has expired, or lasts longer than approvals.approval_minutes allows"
            )


def _check_independent(request: KnownRequest, approver: str, caller: Caller) -> None:
    # Without tokens every caller has the same name, and the key alone tells an approver from an agent.
    requester = request.shown.reporter
    if requester != LOCAL and requester in (approver, caller.name):
        raise ForbiddenError("whoever asked for an approval cannot give it or deliver it")
