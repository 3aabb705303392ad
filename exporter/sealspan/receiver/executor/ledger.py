"""What the journal says about recent actions and open approvals. It changes only by reading records.

Any tail of the journal is safe to read: an approval counts only after its request, and so whatever spent it is
read too. A tail that is too short can forget an approval, but never revive one.
"""

from collections import OrderedDict
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from sealspan.journal.approvals import Decision, Policy, Request, Use, request_id
from sealspan.journal.note import Note, Verifier
from sealspan.journal.record import Record
from sealspan_processors.span import JsonObject

RECENT_ACTIONS = 20_000
RECENT_ATTEMPTS = 256  # Of one action.
MAX_KEPT_BODY_BYTES = 4096
CLOCK_SKEW_SECONDS = 60
"""How far an approver's clock may be ahead of ours."""


@dataclass(slots=True)
class KnownAttempt:
    number: int = 0
    sent_seq: int = 0
    sent: Record | None = None  # Kept, if it is small, until the outcome comes.
    finished: bool = True
    refusal: str = ""


@dataclass(slots=True)
class KnownAction:
    commitment: str
    planned_seq: int | None = None
    sends: int = 0
    has_forensic_copy: bool = False
    attempts: dict[str, KnownAttempt] = field(default_factory=dict)


@dataclass(slots=True)
class KnownRequest:
    seq: int
    shown: Request
    digest: str
    context: JsonObject
    action: KnownAction
    forget_at: float
    approval: Decision | None = None
    approval_seq: int = 0
    approval_note: Note | None = None
    approver: str = ""
    used: int = 0
    closed: str = ""
    decision_seqs: dict[str, int] = field(default_factory=dict)  # By signed note.
    addresses: tuple[str, ...] = ()  # Masked in `shown`, and the one thing here that no record holds.

    @property
    def id(self) -> str:
        return request_id(self.digest)

    def status(self, now: str, policy: Policy) -> str:
        if self.closed:
            return self.closed
        if self.used and (self.approval is None or self.used >= self.approval.attempts):
            return "used"
        if self.approval is None or self.approval_note is None:
            return "pending" if now < self.shown.expires_at else "expired"
        entitled = any(any(self.approval_note.signatures_by(key)) for key in map(Verifier.parse, policy.approvers))
        return "approved" if entitled and now < (self.approval.expires_at or "") else "expired"


class Ledger:
    def __init__(self, generation: int, read_up_to: int) -> None:
        self.generation, self.read_up_to = generation, read_up_to
        self.requests: dict[str, KnownRequest] = {}  # The latest of each action.
        self._requests_by_seq: dict[int, KnownRequest] = {}
        self._actions: OrderedDict[str, KnownAction] = OrderedDict()

    def action(self, action_id: str) -> KnownAction | None:
        request = self.requests.get(action_id)
        return request.action if request else self._actions.get(action_id)

    def read(self, record: Record) -> None:
        if (body := record.body) is None:
            return
        if record.kind == "approval_use":
            self._read_use(msgspec.convert(body, Use))
        elif record.kind == "approval_request":
            self._read_request(record.seq, body)
        elif record.kind == "approval" and body.get("evidence") == "signed":
            self._read_decision(record.seq, body["approval"])
        elif record.kind == "action" and body.get("evidence") == "executor":
            self._read_action(record, body)

    def forget_old_requests(self, now: float) -> None:
        for request in [request for request in self.requests.values() if request.forget_at < now]:
            self._forget(request)

    def _forget(self, request: KnownRequest) -> None:
        self._remember(request.shown.action_id, request.shown.commitment)
        del self.requests[request.shown.action_id], self._requests_by_seq[request.seq]

    def _remember(self, action_id: str, commitment: str) -> KnownAction:
        known = self._actions[action_id] = self.action(action_id) or KnownAction(commitment)
        self._actions.move_to_end(action_id)
        if len(self._actions) > RECENT_ACTIONS:
            self._actions.popitem(last=False)
        return known

    def _read_action(self, record: Record, body: JsonObject) -> None:
        action, state = body["action"], body["outcome"]["state"]
        if body["outcome"].get("reason") == "operation_changed" and not self.action(action["action_id"]):
            return  # Its plan is erased or too old, and the refused operation must not take the plan's place.
        known = self._remember(action["action_id"], action["commitment"])
        known.has_forensic_copy |= "forensic" in body
        if state == "planned":
            known.planned_seq = record.seq
        elif state == "refused":
            known.attempts[body["event_id"]] = KnownAttempt(refusal=body["outcome"]["reason"])
        else:
            known.sends = max(known.sends, action["attempt"])
            kept = record if state == "sent" and len(record.body_json or b"") <= MAX_KEPT_BODY_BYTES else None
            known.attempts[action["attempt_id"]] = KnownAttempt(action["attempt"], record.seq, kept, state != "sent")
        if len(known.attempts) > RECENT_ATTEMPTS:
            del known.attempts[next(iter(known.attempts))]

    def _read_request(self, seq: int, body: JsonObject) -> None:
        shown = msgspec.convert(body["request"], Request)
        if earlier := self.requests.get(shown.action_id):
            self._forget(earlier)
        last_use = datetime.fromisoformat(shown.expires_at).timestamp() + shown.approval_seconds + CLOCK_SKEW_SECONDS
        action = self._remember(shown.action_id, shown.commitment)
        context: JsonObject = {name: body[name] for name in ("trace_id", "root_run_id") if name in body}
        request = KnownRequest(seq, shown, shown.digest(), context, action, last_use)
        self.requests[shown.action_id] = self._requests_by_seq[seq] = request

    def _read_decision(self, seq: int, approval: JsonObject) -> None:
        if request := self._requests_by_seq.get(approval["request_seq"]):
            request.approver, request.decision_seqs[approval["note"]] = approval["approver"], seq
            if approval["decision"] == "approved":
                note = Note.parse(approval["note"])
                request.approval, request.approval_seq, request.approval_note = Decision.parse(note), seq, note

    def _read_use(self, use: Use) -> None:
        if not (request := self._requests_by_seq.get(use.request_seq)):
            return
        if use.use == "sent":
            request.used += 1
        elif use.use == "withdrawn":
            self._forget(request)
        else:
            request.closed = use.use
