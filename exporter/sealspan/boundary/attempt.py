"""One attempt's conversation with the receiver: leave to send, and then what became of it."""

import contextlib
import threading
import time
from typing import Literal

from sealspan import executor_pb2 as pb
from sealspan.boundary.channel import Channel, NoReplyError
from sealspan.boundary.errors import BoundaryError
from sealspan.boundary.operation import Outcome
from sealspan.boundary.spool import Spool

Withdrawal = Literal["approval_timeout", "cancelled"]


class Attempt:
    """The methods block. Under asyncio they run in threads, where `close` may overtake a cancelled `ask`."""

    def __init__(self, channel: Channel, spool: Spool, request: pb.BeginRequest, timeout: float) -> None:
        self._channel, self._spool, self._timeout = channel, spool, timeout
        self.request, self.has_waited = request, False
        self._lock = threading.Lock()
        self._reply = pb.BeginReply()
        self._unanswered = self._closed = False

    def ask(self) -> pb.BeginReply:
        with self._lock:
            if not self._closed:
                if not self.has_waited:
                    self._spool.deliver_withdrawal(self.request.action_key)
                try:
                    self._reply = self._channel.call("Begin", self.request, pb.BeginReply, self._timeout)
                except NoReplyError, KeyboardInterrupt, SystemExit:
                    self._unanswered = True
                    raise
                self._unanswered = False
                if self._reply.verdict == pb.BeginReply.PENDING:
                    self.has_waited = True
                    self.request.ClearField("preview")
                if self._reply.forensic_copy_stored:
                    self.request.ClearField("forensic_copy")
            return self._reply

    def close(self, outcome: Outcome, *, withdrawal: Withdrawal | None = None) -> None:
        """Report the outcome if `sent` is, or may be, in the journal, and withdraw a request that may be open."""
        with self._lock:
            self._closed = True
            if self._reply.verdict == pb.BeginReply.SEND or self._unanswered:
                self._spool.deliver(self._finish_request(outcome))
            may_have_asked = self._unanswered and self.request.HasField("preview")
            if withdrawal and (self._reply.verdict == pb.BeginReply.PENDING or may_have_asked):
                self._withdraw(withdrawal)

    def _withdraw(self, reason: Withdrawal) -> None:
        if reason == "cancelled":  # A wait that ran out has just tried the receiver.
            self.request.refusal = reason
            with contextlib.suppress(BoundaryError):
                self._channel.call("Begin", self.request, pb.BeginReply, self._timeout)
                return
        # Begin holds the operation's text, which must not reach the disk.
        key, attempt_id = self.request.action_key, self.request.attempt_id
        self._spool.keep_withdrawal(
            pb.FinishRequest(action_key=key, attempt_id=attempt_id, state=reason, ended_at_unix_nano=time.time_ns())
        )

    def _finish_request(self, outcome: Outcome) -> pb.FinishRequest:
        return pb.FinishRequest(
            action_key=self.request.action_key,
            attempt_id=self.request.attempt_id,
            sent_seq=self._reply.sent_seq if self._reply.verdict == pb.BeginReply.SEND else None,
            state=outcome.state,
            http_status=outcome.http_status,
            exit_status=outcome.exit_status,
            bytes_sent=outcome.bytes_sent,
            error_type=outcome.error_type,
            host_key_fingerprint=outcome.host_key_fingerprint,
            ended_at_unix_nano=time.time_ns(),
        )
