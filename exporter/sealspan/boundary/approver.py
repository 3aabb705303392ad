"""The approver's side: read open requests from the receiver, and sign decisions on them."""

from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property
from typing import Self

import msgspec

from sealspan import executor_pb2 as pb
from sealspan import times
from sealspan.boundary.channel import Channel
from sealspan.boundary.endpoint import StrPath, find_endpoint
from sealspan.errors import SealspanError
from sealspan.journal.approvals import MAX_ATTEMPTS, Decision, Request, request_id
from sealspan.journal.note import Signer

DEFAULT_VALIDITY = timedelta(minutes=15)
TIMEOUT_SECONDS = 10.0


@dataclass(frozen=True)
class ListedRequest:
    shown: Request
    status: str  # pending, approved, used, expired, denied or revoked.
    approver: str
    attempts_used: int
    addresses: tuple[str, ...] = ()  # Those that `shown` masks, on the receiver's word.

    @cached_property
    def id(self) -> str:
        """Worked out here from what is shown, never taken on the receiver's word."""
        return request_id(self.shown.digest())


class Approvals:
    """Connects as an Executor does. Each decision returns the sequence number of its record."""

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        token: str | None = None,
        ca_file: StrPath | None = None,
        certificate_file: StrPath | None = None,
        key_file: StrPath | None = None,
    ) -> None:
        self._channel = Channel(
            find_endpoint(endpoint, token=token, ca_file=ca_file, certificate_file=certificate_file, key_file=key_file)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._channel.close()

    def requests(self) -> list[ListedRequest]:
        """Pending requests and recently decided ones, oldest first."""
        reply = self._channel.call("ListRequests", pb.ListRequestsRequest(), pb.ListRequestsReply, TIMEOUT_SECONDS)
        try:
            return [
                ListedRequest(
                    msgspec.json.decode(row.shown, type=Request),
                    row.status,
                    row.approver,
                    row.attempts_used,
                    tuple(row.addresses),
                )
                for row in reply.requests
            ]
        except msgspec.DecodeError:
            raise SealspanError("a request has parts that this release cannot show: upgrade sealspan") from None

    def find(self, request_or_action_id: str) -> ListedRequest:
        for request in self.requests():
            if request_or_action_id.strip() in (request.id, request.shown.action_id):
                return request
        raise SealspanError("no open or recent request has that id: see `sealspan approvals list --all`")

    def approve(
        self, request: ListedRequest, key: Signer, *, attempts: int | None = None, valid_for: timedelta | None = None
    ) -> int:
        """Allow `attempts` sends, by default as many as were asked for, within `valid_for`."""
        longest = timedelta(seconds=request.shown.approval_seconds)
        valid_for = min(DEFAULT_VALIDITY, longest) if valid_for is None else valid_for
        attempts = request.shown.attempts if attempts is None else attempts
        if not timedelta() < valid_for <= longest:
            raise SealspanError(f"an approval must last some time, and at most {longest} (approvals.approval_minutes)")
        if not 1 <= attempts <= MAX_ATTEMPTS:
            raise SealspanError(f"an approval allows between 1 and {MAX_ATTEMPTS} attempts")
        expires_at = times.format_time(times.now() + valid_for // timedelta(microseconds=1) * 1000)
        return self._submit(Decision.on(request.shown, "approved", attempts, expires_at), key)

    def deny(self, request: ListedRequest, key: Signer) -> int:
        return self._submit(Decision.on(request.shown, "denied"), key)

    def revoke(self, request: ListedRequest, key: Signer) -> int:
        """Stop any further attempt. One that is already recorded as `sent` is not called back."""
        return self._submit(Decision.on(request.shown, "revoked"), key)

    def _submit(self, decision: Decision, key: Signer) -> int:
        request = pb.DecideRequest(note=str(decision.sign(key)))
        return self._channel.call("Decide", request, pb.DecideReply, TIMEOUT_SECONDS).seq
