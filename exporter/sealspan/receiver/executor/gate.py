"""Decides whether an attempt may be sent, and records it and its outcome."""

import threading
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Literal

from sealspan import executor_pb2 as pb
from sealspan import times
from sealspan.action_key import ActionKey
from sealspan.config import Config
from sealspan.errors import UnavailableError
from sealspan.journal import forensic
from sealspan.journal.approvals import Target, Use, request_id
from sealspan.journal.housekeeping import draft_of
from sealspan.journal.record import Draft, Record
from sealspan.receiver.access import Caller
from sealspan.receiver.executor.bodies import Bodies, in_state, request_draft
from sealspan.receiver.executor.books import Books
from sealspan.receiver.executor.ledger import CLOCK_SKEW_SECONDS, KnownAction, KnownAttempt, KnownRequest, Ledger
from sealspan.receiver.executor.validation import WITHDRAWALS, check_begin, check_finish
from sealspan_processors.errors import MalformedRequestError
from sealspan_processors.span import JsonObject, present

Reply = pb.BeginReply


@dataclass(frozen=True)
class _Case:
    """One call to Begin, and what the journal says about its action."""

    call: pb.BeginRequest
    ledger: Ledger
    attempt: JsonObject
    action: KnownAction | None
    request: KnownRequest | None
    needs_approval: bool

    @property
    def earlier_attempts(self) -> int:
        return max(self.call.earlier_attempts, self.action.sends if self.action else 0)


class Gate:
    def __init__(self, books: Books, bodies: Bodies, config: Config, forensic_folder: Path) -> None:
        self._books, self._bodies, self._config = books, bodies, config.approvals
        self._forensic_folder, self._forensic_cap = forensic_folder, config.retention.forensic or forensic.MAX_RETENTION
        self._opening = threading.Lock()  # Makes the limit on pending requests exact.

    def begin(self, call: pb.BeginRequest, caller: Caller) -> pb.BeginReply:
        check_begin(call)
        action_id, operation = ActionKey(call.action_key).action_id, call.operation
        attempt = self._bodies.of_attempt(call, action_id, caller.name, "vouch" in caller.rights)
        in_policy = self._books.policy.requires_approval(
            credential_ref=operation.credential_ref,
            host=operation.host,
            host_alias=operation.host_alias,
            method=operation.method,
            channel=operation.channel,
        )
        with self._books.holding(action_id) as ledger:
            action, request = ledger.action(action_id), ledger.requests.get(action_id)
            case = _Case(call, ledger, attempt, action, request, in_policy or request is not None)
            if action and (earlier := action.attempts.get(call.attempt_id)):
                return _same_reply(earlier, action.commitment == operation.commitment)
            if action and action.commitment != operation.commitment:
                return self._refuse(case, "operation_changed")
            if case.needs_approval:
                return self._begin_with_approval(case)
            return self._refuse(case, call.refusal) if call.refusal else self._send(case)

    def finish(self, call: pb.FinishRequest, caller: Caller) -> pb.FinishReply:
        check_finish(call)
        action_id = ActionKey(call.action_key).action_id
        with self._books.holding(action_id) as ledger:
            action = ledger.action(action_id)
            if call.state in WITHDRAWALS:
                self._withdraw_late(call, caller, ledger, ledger.requests.get(action_id))
            elif sent := self._unfinished(call, action_id, action.attempts.get(call.attempt_id) if action else None):
                self._books.commit(ledger, [self._bodies.outcome(sent | {"reporter": caller.name}, call)])
        return pb.FinishReply()

    def _withdraw_late(
        self, call: pb.FinishRequest, caller: Caller, ledger: Ledger, request: KnownRequest | None
    ) -> None:
        """A wait ended while we could not be reached. The call has no text, so its refusal repeats the plan."""
        if request is None or request.used or call.attempt_id in request.action.attempts:
            return
        asked_at = datetime.fromisoformat(request.shown.requested_at).timestamp()
        if asked_at > call.ended_at_unix_nano / 10**9 + CLOCK_SKEW_SECONDS:
            return  # Another worker has asked since.
        now, seq = times.format_time(times.now()), request.action.planned_seq
        drafts = [_use(request, "withdrawn")] if request.status(now, self._books.policy) == "pending" else []
        if seq is not None and (planned := self._books.record_at(seq)) and (body := planned.body):
            attempt = {name: value for name, value in body.items() if name not in ("forensic", "vouched")}
            attempt |= {"event_id": call.attempt_id, "reporter": caller.name, "started_at": now}
            attempt |= present(vouched=body.get("vouched") and "vouch" in caller.rights)
            drafts.append(in_state(attempt, "refused", {"approval_required": True}, call.state))
        if drafts:
            self._books.commit(ledger, drafts)

    def _begin_with_approval(self, case: _Case) -> pb.BeginReply:
        request, refusal, now = case.request, case.call.refusal, times.format_time(times.now())
        status = request.status(now, self._books.policy) if request else None
        if status in ("denied", "revoked"):
            return self._refuse(case, status)
        if request and status in ("pending", "approved"):
            target = Target.of_action(case.attempt)
            if target.trace_id != request.shown.trace_id:
                return self._refuse(case, "trace_changed")
            if status == "pending" and refusal:
                return self._refuse(case, refusal, _use(request, "withdrawn"))
            if status == "pending":
                stored = request.action.has_forensic_copy
                return Reply(verdict=Reply.PENDING, request_id=request.id, forensic_copy_stored=stored)
            # An approval that came just as the executor's wait ran out still counts.
            if target == request.shown.target() and refusal in ("", "approval_timeout"):
                return self._send(case, _use(request, "sent"), approval_seq=request.approval_seq, authorized_at=now)
        return self._refuse(case, refusal) if refusal else self._ask(case)

    def _ask(self, case: _Case) -> pb.BeginReply:
        if not case.call.HasField("preview"):
            return Reply(verdict=Reply.SHOW_OPERATION, request_id=case.request.id if case.request else "")
        shown = self._bodies.request(case.attempt, case.call.preview, case.earlier_attempts, self._config)
        addresses = self._bodies.addresses(case.attempt, case.call.preview)
        replaced = [_use(case.request, "withdrawn")] if case.request else []
        with self._opening:
            now, policy = times.format_time(times.now()), self._books.policy
            statuses = [known.status(now, policy) for known in self._books.requests() if not known.approval]
            if statuses.count("pending") >= self._config.max_pending:
                return self._refuse(case, "too_many_pending")
            self._commit(case, *replaced, request_draft(case.attempt, shown))
            if request := case.ledger.requests.get(shown.action_id):
                request.addresses = addresses
        return Reply(verdict=Reply.PENDING, request_id=request_id(shown.digest()))

    def _send(self, case: _Case, *use: Draft, **approval: int | str) -> pb.BeginReply:
        number = case.earlier_attempts + 1
        fields = {"attempt": number, "attempt_id": case.call.attempt_id, "approval_required": case.needs_approval}
        sent = in_state(case.attempt, "sent", fields | approval)
        return Reply(verdict=Reply.SEND, attempt=number, sent_seq=self._commit(case, *use, sent).seq)

    def _refuse(self, case: _Case, reason: str, *use: Draft) -> pb.BeginReply:
        attempt = case.attempt | {"event_id": case.call.attempt_id}
        self._commit(case, *use, in_state(attempt, "refused", {"approval_required": case.needs_approval}, reason))
        return Reply(verdict=Reply.REFUSED, reason=reason)

    def _commit(self, case: _Case, *drafts: Draft) -> Record:
        """Journal these in one commit, after `planned` if the action is new. Return the last."""
        if case.action is None:
            drafts = in_state(case.attempt, "planned", {"approval_required": case.needs_approval}), *drafts
        first = next((draft for draft in drafts if draft.kind == "action"), None)
        if first and case.call.HasField("forensic_copy") and not (case.action and case.action.has_forensic_copy):
            first.body["forensic"] = self._keep_copy(case)
        return self._books.commit(case.ledger, drafts)[-1]

    def _keep_copy(self, case: _Case) -> JsonObject:
        copy, action_id = case.call.forensic_copy, case.attempt["action"]["action_id"]
        expires_at = times.now() // 10**9 + min(copy.retention_seconds, int(self._forensic_cap.total_seconds()))
        note = self._bodies.forensic_note(copy, expires_at)
        try:
            contents = forensic.Contents(note["reason"], copy.recipient, copy.ciphertext)
            forensic.save(self._forensic_folder, action_id, expires_at, contents)
        except OSError as error:
            raise UnavailableError(f"the forensic copy cannot be stored: {error.strerror}") from None
        return note

    def _unfinished(self, call: pb.FinishRequest, action_id: str, known: KnownAttempt | None) -> JsonObject | None:
        """The attempt's `sent` body, unless it has its outcome already, was erased, or was never written."""
        if (known and known.finished) or not (known or call.HasField("sent_seq")):
            return None
        record = (
            (known.sent or self._books.record_at(known.sent_seq)) if known else self._books.record_at(call.sent_seq)
        )
        if record is None:
            raise MalformedRequestError("sent_seq is not in this journal")
        if (body := record.body) is None:
            return None
        cited = body.get("evidence"), body.get("outcome", {}).get("state")
        ids = body.get("action", {}).get("action_id"), body.get("action", {}).get("attempt_id")
        if cited != ("executor", "sent") or ids != (action_id, call.attempt_id):
            raise MalformedRequestError("sent_seq is not this attempt's record")
        return body


def _use(request: KnownRequest, use: Literal["sent", "withdrawn"]) -> Draft:
    return draft_of("approval_use", Use(request.seq, use))


def _same_reply(earlier: KnownAttempt, same_operation: bool) -> pb.BeginReply:
    if earlier.refusal:
        return Reply(verdict=Reply.REFUSED, reason=earlier.refusal)
    if earlier.finished or not same_operation:
        raise MalformedRequestError("attempt_id was already used")
    return Reply(verdict=Reply.SEND, attempt=earlier.number, sent_seq=earlier.sent_seq)
