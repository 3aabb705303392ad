"""One attempt's conversation with the receiver: leave to send, and then what became of it."""

import contextlib
import threading
import time

from sealspan import executor_pb2 as pb
from sealspan.boundary.channel import Channel, NoReplyError
from sealspan.boundary.errors import BoundaryError
from sealspan.boundary.operation import Outcome
from sealspan.boundary.spool import Spool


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

    def close(self, outcome: Outcome, *, withdraw: bool = False) -> None:
        """Report the outcome if `sent` is, or may be, in the journal."""
        with self._lock:
            self._closed = True
            if self._reply.verdict == pb.BeginReply.SEND or self._unanswered:
                self._spool.deliver(self._finish_request(outcome))
            elif self._reply.verdict == pb.BeginReply.PENDING and withdraw:
                self.request.refusal = "cancelled"
                with contextlib.suppress(BoundaryError):  # The request then expires by itself.
                    self._channel.call("Begin", self.request, pb.BeginReply, self._timeout)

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
