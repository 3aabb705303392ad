"""The core that every channel shares: no record, no send."""

import os
import random
import secrets
import time
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Protocol, Self

from opentelemetry.trace import SpanKind

from sealspan import executor_pb2 as pb
from sealspan.boundary.actions import Action, cite
from sealspan.boundary.attempt import Attempt, Withdrawal
from sealspan.boundary.channel import Channel
from sealspan.boundary.credentials import Credential
from sealspan.boundary.endpoint import StrPath, find_endpoint
from sealspan.boundary.errors import (
    ActionRefusedError,
    ApprovalPendingError,
    BoundaryError,
    ReceiverUnavailableError,
)
from sealspan.boundary.operation import Operation, Outcome, not_sent
from sealspan.boundary.origin import describe_origin
from sealspan.boundary.runtime import Runtime
from sealspan.boundary.spool import Spool, default_spool
from sealspan.boundary.tracing import current_lineage, current_parent, mark_failed, open_span

FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS = 0.02, 1.0
LONGEST_RETRY_PAUSE_SECONDS = 60.0


@dataclass(frozen=True)
class Retry:
    """The executor's own retries. Ask for them only where the target honours the idempotency key."""

    attempts: int = 1
    backoff: float = 0.5
    statuses: frozenset[int] = frozenset({429, 502, 503, 504})

    def __post_init__(self) -> None:
        if self.attempts < 1 or self.backoff < 0:
            raise BoundaryError("Retry needs at least one attempt, and a backoff that is not negative")


class Exchange[Result](Protocol):
    """A channel's part: how to send one resolved operation, and how to read what happened."""

    action: Action
    operation: Operation

    async def transmit(self) -> tuple[Result, Outcome]:
        """Send exactly once, reading the credential only now."""

    def explain(self, error: BaseException) -> Outcome:
        """What an error from `transmit` means. It is `not_sent` only where that is certain."""

    def may_repeat(self, outcome: Outcome, retry: Retry) -> bool: ...

    async def discard(self, result: Result) -> None:
        """Release a result that a retry replaces."""


class Executor:
    """A connection to the receiver. Threads, tasks and forked children can share one.

    `timeout` is how long to keep trying a receiver that does not answer, and `wait` how long to wait for an
    approver, both in seconds. Outcomes that cannot be delivered are kept under `spool`.
    """

    def __init__(
        self,
        endpoint: str | None = None,
        *,
        token: str | None = None,
        ca_file: StrPath | None = None,
        certificate_file: StrPath | None = None,
        key_file: StrPath | None = None,
        spool: StrPath | None = None,
        timeout: float = 5.0,
        wait: float = 300.0,
    ) -> None:
        self.timeout, self.wait = timeout, wait
        self._channel = Channel(
            find_endpoint(endpoint, token=token, ca_file=ca_file, certificate_file=certificate_file, key_file=key_file)
        )
        self._spool = Spool(Path(spool) if spool else default_spool(), self._channel, timeout)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def flush(self) -> int:
        """Deliver spooled outcomes now, and return how many still wait."""
        return self._spool.flush()

    def close(self) -> None:
        self._spool.close()
        self._channel.close()

    async def perform[Result](self, exchange: Exchange[Result], retry: Retry, runtime: Runtime) -> Result:
        """Record and send, as often as `retry` allows. The result or the error cites the action."""
        try:
            result = await _Performance(self, exchange, retry, runtime).run()
        except BaseException as error:
            cite(error, exchange.action.action_id)
            raise
        cite(result, exchange.action.action_id)
        return result

    def new_attempt(self, request: pb.BeginRequest) -> Attempt:
        return Attempt(self._channel, self._spool, request, self.timeout)


def default_executor() -> Executor:
    """The executor that the environment describes, shared by all the clients that are given none."""
    return _executor_for(tuple(item for item in os.environ.items() if item[0].startswith(("OTEL_", "SEALSPAN_"))))


def client_settings(
    executor: Executor | None, credential: Credential | None, retry: Retry | None
) -> tuple[Executor, Credential | None, Retry]:
    """The arguments that every client takes, checked, and with their defaults."""
    for given, kind in (executor, Executor), (credential, Credential), (retry, Retry):
        if given is not None and not isinstance(given, kind):
            raise BoundaryError(f"{kind.__name__.lower()}= takes {kind.__name__}(...), not {type(given).__name__}")
    return executor or default_executor(), credential, retry or Retry()


@lru_cache(maxsize=1)
def _executor_for(variables: tuple[tuple[str, str], ...]) -> Executor:
    return Executor()


class _Performance[Result]:
    """The state of one call, which no other branch can see."""

    def __init__(self, executor: Executor, exchange: Exchange[Result], retry: Retry, runtime: Runtime) -> None:
        self._executor, self._exchange, self._retry, self._runtime = executor, exchange, retry, runtime
        self._action, self._operation = exchange.action, exchange.operation
        self._resolved = self._operation.message(self._action.key)
        self._wait = executor.wait if self._action.wait is None else self._action.wait
        self._leaves_request_open = self._wait <= 0 and not self._action.follows_effect_of
        self._attempts_left = retry.attempts
        self._outcome: Outcome | None = None

    async def run(self) -> Result:
        ceiling = self._retry.backoff
        while True:
            try:
                result = await self._attempt()
            except Exception as error:
                if isinstance(error, BoundaryError) or not self._repeats():
                    self._note_earlier_attempts(error)
                    raise
            else:
                if not self._repeats():
                    return result
                await self._exchange.discard(result)
            asked = self._outcome.retry_after if self._outcome else 0
            await self._runtime.sleep(max(asked, random.uniform(ceiling / 2, ceiling)))
            ceiling = min(ceiling * 2, LONGEST_RETRY_PAUSE_SECONDS)

    def _repeats(self) -> bool:
        if self._outcome is None or self._outcome.retry_after > LONGEST_RETRY_PAUSE_SECONDS:
            return False
        return self._attempts_left > 0 and self._exchange.may_repeat(self._outcome, self._retry)

    def _note_earlier_attempts(self, error: Exception) -> None:
        if self._outcome and self._outcome.state in ("timeout", "interrupted"):
            error.add_note(f"sealspan: {self._action.action_id} was sent, and may have been carried out")
        elif self._action.may_have_happened:
            error.add_note(f"sealspan: an earlier attempt of {self._action.action_id} may have been carried out")
        if earlier := self._action.follows_effect_of:
            error.add_note(f"sealspan: this is a redirect from {earlier}, which was sent and answered")

    async def _attempt(self) -> Result:
        action, resolved, lineage = self._action, self._resolved, current_lineage()
        # With no trace to join, later attempts join the first one's.
        parent = current if (current := current_parent()).is_valid else action.first_span
        attributes = {"action.action_id": action.action_id, "action.host": resolved.host, "action.port": resolved.port}
        name = f"{resolved.method or resolved.channel} {resolved.host}"
        self._outcome = None
        with open_span(name, SpanKind.CLIENT, attributes, parent=parent, lineage=lineage) as span:
            action.note_span(span.get_span_context())
            origin = describe_origin(span.get_span_context(), parent, lineage, action.plan_trace_id)
            attempt = self._executor.new_attempt(self._begin_request(origin))
            try:
                number = await self._obtain_leave(attempt)
            except BaseException as error:
                await self._runtime.call(partial(attempt.close, not_sent(error), withdrawal=self._withdrawal(error)))
                raise
            action.attempts = max(action.attempts, number)
            self._attempts_left -= 1
            span.set_attribute("action.attempt", number)
            try:
                result, outcome = await self._exchange.transmit()
            except BaseException as error:
                outcome = not_sent(error) if isinstance(error, BoundaryError) else self._exchange.explain(error)
                raise
            finally:
                self._outcome = outcome
                action.may_have_happened |= outcome.state != "not_sent"
                span.set_attribute("outcome.state", outcome.state)
                await self._runtime.call(partial(attempt.close, outcome))
            if (outcome.http_status or 0) >= 400 or outcome.exit_status:
                mark_failed(span, str(outcome.http_status or outcome.exit_status))
            return result

    def _withdrawal(self, error: BaseException) -> Withdrawal | None:
        if self._leaves_request_open:
            return None
        return "approval_timeout" if isinstance(error, ReceiverUnavailableError) else "cancelled"

    def _begin_request(self, origin: pb.Origin) -> pb.BeginRequest:
        action = self._action
        return pb.BeginRequest(
            action_key=action.key.secret,
            attempt_id=secrets.token_hex(16),
            earlier_attempts=action.attempts,
            origin=origin,
            operation=self._resolved,
            forensic_copy=action.forensic.seal(action.action_id, self._operation) if action.forensic else None,
            refusal=self._operation.refusal,
        )

    async def _obtain_leave(self, attempt: Attempt) -> int:
        """Return the attempt's number once `sent` is durable. Waiting is done here, so it ties up no receiver."""
        started, pause = time.monotonic(), FIRST_POLL_SECONDS
        while True:
            try:
                reply = await self._runtime.call(attempt.ask)
            except ReceiverUnavailableError as error:
                # An open request outlives a restart of the receiver, so the wait for it does too.
                if time.monotonic() - started >= max(self._executor.timeout, self._wait if attempt.has_waited else 0):
                    raise ReceiverUnavailableError(f"not sent, because it could not be recorded: {error}") from None
            else:
                if reply.verdict == pb.BeginReply.SEND:
                    return reply.attempt
                if self._asks_again_at_once(attempt, reply, time.monotonic() - started):
                    continue
            await self._runtime.sleep(pause)
            pause = min(pause * 1.5, LONGEST_POLL_SECONDS)

    def _asks_again_at_once(self, attempt: Attempt, reply: pb.BeginReply, waited: float) -> bool:
        """Prepare the next call after a reply that gave no leave, or raise if there is to be none."""
        action_id = self._action.action_id
        if reply.verdict == pb.BeginReply.SHOW_OPERATION:
            if attempt.has_waited and not reply.request_id:  # Showing it again would undo an erasure.
                raise ActionRefusedError(action_id, "request_gone")
            attempt.request.preview.CopyFrom(self._operation.preview(self._action.impact, self._attempts_left))
            return True
        if reply.verdict != pb.BeginReply.PENDING:
            raise ActionRefusedError(action_id, reply.reason)
        if self._leaves_request_open:
            raise ApprovalPendingError(action_id, reply.request_id)
        if waited >= self._wait:
            attempt.request.refusal = "approval_timeout"
        return waited >= self._wait
