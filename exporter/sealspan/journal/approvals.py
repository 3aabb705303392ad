"""Approval policy, requests and signed decisions, and the check that sends kept to them. Pure.

docs/format-approvals.md specifies all of it.
"""

from dataclasses import dataclass
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import Annotated, Any, Literal, Self

import msgspec
import orjson

from sealspan.errors import CheckFailedError, SealspanError
from sealspan.journal.chain import DamageError
from sealspan.journal.note import MalformedNoteError, Note, Signer, UnknownSignerError, Verifier
from sealspan.journal.record import Record
from sealspan_processors.canonical import canonical

DECISION_HEADER = "sealspan approval v1\n"
MAX_ATTEMPTS = 100

Verdict = Literal["approved", "denied", "revoked"]
Time = Annotated[str, msgspec.Meta(pattern=r"^\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{9}Z$")]


class Rule(msgspec.Struct, frozen=True, omit_defaults=True):
    credentials: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    methods: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()


class Policy(msgspec.Struct, frozen=True):
    """The body of a `policy` record. It stands until the next one."""

    approvers: tuple[str, ...] = ()
    rules: tuple[Rule, ...] = ()

    def requires_approval(
        self, *, credential_ref: str, host: str, method: str, channel: str, host_alias: str = ""
    ) -> bool:
        return any(
            _matches(rule.credentials, credential_ref)
            and (_matches(rule.hosts, host) or _matches(rule.hosts, host_alias))
            and _matches(rule.methods, method)
            and _matches(rule.channels, channel)
            for rule in self.rules
        )

    def signer_of(self, note: Note) -> Verifier:
        for key in map(Verifier.parse, self.approvers):
            if any(note.signatures_by(key)):
                note.verify(key)
                return key
        raise UnknownSignerError("the decision is not signed by any approver that the policy lists")


def _matches(patterns: tuple[str, ...], value: str) -> bool:
    literal_brackets = (pattern.lower().replace("[", "[[]") for pattern in patterns)
    return not patterns or (bool(value) and any(fnmatchcase(value.lower(), pattern) for pattern in literal_brackets))


class Target(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """What a decision and the `sent` record that consumes it must agree on."""

    action_id: str
    trace_id: str
    protocol: str
    host: str
    port: int
    credential_ref: str = ""
    commitment: str

    @staticmethod
    def of_action(body: dict[str, Any]) -> Target:
        action = body["action"]
        return msgspec.convert({**action, "trace_id": action.get("plan_trace_id", body["trace_id"])}, Target)

    def target(self) -> Target:
        return Target(**{name: getattr(self, name) for name in Target.__struct_fields__})


class Request(Target, frozen=True, omit_defaults=True, kw_only=True, forbid_unknown_fields=True):
    """Everything that an approver is shown."""

    channel: str
    account: str = ""
    operation: str
    headers: tuple[str, ...] = ()
    body: str = ""
    body_bytes: int = 0
    impact: str = ""
    attempts: int
    earlier_attempts: int = 0
    reporter: str
    process: str = ""
    service: str = ""
    root_run_id: str = ""
    upstream_context_source: str = ""
    tool_chain: tuple[str, ...] = ()
    requested_at: Time
    expires_at: Time
    approval_seconds: int
    nonce: str

    def encode(self) -> bytes:
        return canonical(msgspec.to_builtins(self))

    def digest(self) -> str:
        return sha256(self.encode()).hexdigest()


def request_id(digest: str) -> str:
    """An id made from the content, so that to approve an id is to approve what was read under it."""
    return f"req_{digest[:20]}"


class Decision(Target, frozen=True, omit_defaults=True, kw_only=True, forbid_unknown_fields=True):
    decision: Verdict
    shown: str
    attempts: Annotated[int, msgspec.Meta(ge=0, le=MAX_ATTEMPTS)] = 0
    expires_at: Time | None = None

    @classmethod
    def on(cls, request: Request, decision: Verdict, attempts: int = 0, expires_at: str | None = None) -> Self:
        bound = msgspec.structs.asdict(request.target())
        return cls(**bound, decision=decision, shown=request.digest(), attempts=attempts, expires_at=expires_at)

    @classmethod
    def parse(cls, note: Note) -> Self:
        """Read a note's text. Its signature is the policy's to check."""
        try:
            decision = msgspec.json.decode(note.text.removeprefix(DECISION_HEADER), type=cls)
        except msgspec.DecodeError:
            raise MalformedNoteError("the note is not a decision") from None
        if decision.text() != note.text:
            raise MalformedNoteError("the decision is not in its canonical form")
        if {bool(decision.attempts), bool(decision.expires_at)} != {decision.decision == "approved"}:
            raise MalformedNoteError("an approval, and no other decision, states its attempts and its expiry")
        return decision

    def text(self) -> str:
        return f"{DECISION_HEADER}{canonical(msgspec.to_builtins(self)).decode()}\n"

    def sign(self, signer: Signer) -> Note:
        return Note.sign(self.text(), signer)

    def summary(self, approver: str) -> dict[str, Any]:
        """The fields that an `approval` record repeats beside the note, for queries."""
        repeated = ("action_id", "decision", "host", "port", "credential_ref", "attempts", "expires_at")
        return {"approver": approver, **{name: value for name in repeated if (value := getattr(self, name))}}


class Use(msgspec.Struct):
    """The body of an `approval_use` record. It cannot be erased, so what was spent stays spent."""

    request_seq: int
    use: Literal["sent", "denied", "revoked", "withdrawn"]


def concerns_approvals(record: Record) -> bool:
    """Whether `ApprovalChecker` needs this record. It parses nothing, so it can filter a whole journal."""
    if record.kind not in ("action", "approval"):
        return record.kind in ("policy", "approval_request", "approval_use")
    if (body := record.body_json) is None:
        return record.kind == "approval"
    telling = b'"signed"' in body if record.kind == "approval" else b'"executor"' in body and b'"sent"' in body
    return telling or b"\\u00" in body  # Only an escape could spell those words another way.


@dataclass(slots=True)
class _Grant:
    decision: Decision
    key: str
    request_seq: int
    used: int = 0


class ApprovalChecker:
    """Feed it records in order, with every `policy` record among them. It raises DamageError at the first fault.

    No record in `complete` is withheld: all that a store retains, or a bundle's range.
    Memory grows with the number of approval requests, not of actions.
    """

    def __init__(self, complete: range = range(0)) -> None:
        self.decisions_verified = 0
        self.sends_matched = 0
        self.unchecked: list[int] = []
        """Records that cite an erased, pruned or withheld one, and so could be checked only in part."""
        self._complete = complete
        self._policy = Policy()
        self._requests: dict[int, tuple[str, Target]] = {}
        self._grants: dict[int, _Grant] = {}
        self._decided_digests: set[str] = set()
        self._closed: set[int] = set()
        self._erased: set[int] = set()
        self._seen: set[int] = set()  # Policies, requests and decisions, which cannot pass for withheld records.

    def feed(self, record: Record) -> None:
        if not concerns_approvals(record):
            return
        try:
            body = record.body
            if body is not None and orjson.dumps(body, option=orjson.OPT_SORT_KEYS) != record.body_json:
                raise CheckFailedError("its body is not in canonical form, so readers could differ on what it says")
            self._check(record.seq, record.kind, body)
        except SealspanError as error:
            raise DamageError(record.seq, str(error)) from None
        except msgspec.ValidationError, KeyError, TypeError, AttributeError:
            raise DamageError(record.seq, f"it is not a valid {record.kind} record") from None

    def _check(self, seq: int, kind: str, body: dict[str, Any] | None) -> None:
        if body is not None and kind != "action":
            self._seen.add(seq)
        if body is None:
            self._erased.add(seq)
        elif kind == "policy":
            self._policy = msgspec.convert(body, Policy)
        elif kind == "approval_request":
            digest = sha256(canonical(body["request"])).hexdigest()
            self._requests[seq] = digest, msgspec.convert(body["request"], Target)
        elif kind == "approval_use":
            if (use := msgspec.convert(body, Use)).use != "sent":
                self._closed.add(use.request_seq)
        elif kind == "approval" and body["evidence"] == "signed":
            self._check_decision(seq, body["approval"])
        elif kind == "action" and body["evidence"] == "executor" and body["outcome"]["state"] == "sent":
            self._check_sent(seq, body)

    def _check_decision(self, seq: int, approval: dict[str, Any]) -> None:
        note, request_seq = Note.parse(approval["note"]), approval["request_seq"]
        key, decision = self._policy.signer_of(note), Decision.parse(note)
        if approval != {**decision.summary(key.name), "note": approval["note"], "request_seq": request_seq}:
            raise CheckFailedError("its fields are not those that the approver signed")
        if request_seq not in self._requests:
            self._note_absent(seq, request_seq, "request")
        elif self._requests[request_seq] != (decision.shown, decision.target()):
            raise CheckFailedError(f"the approver signed something other than the request in record {request_seq}")
        if decision.decision != "approved":
            self._closed.add(request_seq)
        elif request_seq in self._closed or decision.shown in self._decided_digests:
            raise CheckFailedError("it approves a request that was already decided or withdrawn")
        else:
            self._grants[seq] = _Grant(decision, str(key), request_seq)
        self._decided_digests.add(decision.shown)
        self.decisions_verified += 1

    def _check_sent(self, seq: int, body: dict[str, Any]) -> None:
        action = body["action"]
        if (approval_seq := action.get("approval_seq")) is None:
            ruled_by = "credential_ref", "host", "host_alias", "method", "channel"
            described = {name: action.get(name, "") for name in ruled_by}
            if action.get("approval_required") or self._policy.requires_approval(**described):
                raise CheckFailedError("it was sent without the approval that the policy required")
        elif (grant := self._grants.get(approval_seq)) is None:
            self._note_absent(seq, approval_seq, "approval")
        else:
            grant.used += 1
            if fault := self._fault_in_use(grant, body):
                raise CheckFailedError(f"the approval in record {approval_seq} {fault}")
            self.sends_matched += 1

    def _fault_in_use(self, grant: _Grant, body: dict[str, Any]) -> str | None:
        if Target.of_action(body) != grant.decision.target():
            return "is for another action, trace, target, credential or operation"
        if grant.request_seq in self._closed:
            return "had been revoked"
        if grant.used > grant.decision.attempts:
            return "was already used up"
        if body["action"]["authorized_at"] >= grant.decision.expires_at:
            return "had expired"
        if grant.key not in self._policy.approvers:
            return "is by an approver whom the policy no longer listed"
        return None

    def _note_absent(self, seq: int, cited: int, what: str) -> None:
        is_missing = cited in self._complete and cited not in self._erased
        if is_missing or cited in self._seen or not 0 <= cited < seq:
            raise CheckFailedError(f"record {cited}, which it cites, is not an earlier {what}")
        self.unchecked.append(seq)
