"""What the HTTP clients share: resolving a request, following credentials across redirects, and sending it."""

import email.utils
import os
import re
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import NamedTuple, NoReturn

from opentelemetry import context as otel_context

from sealspan import executor_pb2 as pb
from sealspan.boundary.actions import Action, current_action
from sealspan.boundary.credentials import DEFAULT_PORTS, Credential
from sealspan.boundary.endpoint import authority
from sealspan.boundary.errors import BoundaryError, CredentialError
from sealspan.boundary.executor import Executor, Retry, client_settings
from sealspan.boundary.operation import Operation, Outcome, encode, idempotency_key, readable
from sealspan.boundary.runtime import Runtime
from sealspan.boundary.tracing import attached, current_parent, format_traceparent
from sealspan_processors.fields import normal_host

MAX_STREAMED_BODY_BYTES = 256 * 1024 * 1024
_SAFE_METHODS = {"GET", "HEAD", "OPTIONS"}
_SEND_IT_THERE = (307, 308)
_TRACE_HEADERS = {"traceparent", "tracestate", "baggage"}  # They name the attempt, not the operation.
_BOUNDARY = re.compile(r"^content-type: multipart/.*; boundary=([0-9a-f]{32})$", re.MULTILINE)


class Origin(NamedTuple):
    protocol: str
    host: str
    port: int


@dataclass(frozen=True, repr=False)
class HttpRequest:
    method: str
    protocol: str
    host: str
    port: int | None
    target: str  # The path and the query.
    headers: list[tuple[str, str]]
    body: bytes


@dataclass(frozen=True)
class Redirect:
    """Left on a request that was redirected, where its library copies it to the next one."""

    action: Action
    origin: Origin
    had_credential: bool
    acted: bool
    """Whether the request may have had its effect, so that repeating it to reach the next hop could do harm."""


class Recorder:
    """What a recording adapter or transport holds, whichever library it is for."""

    def __init__(self, executor: Executor | None, credential: Credential | None, retry: Retry | None) -> None:
        self.executor, self.credential, self.retry = client_settings(executor, credential, retry)
        self._process = os.getpid()

    def after_fork(self, drop_connections: Callable[[], None]) -> None:
        """A child that used its parent's connections could read, and record, the answer to another's request."""
        if self._process != os.getpid():
            drop_connections()
            self._process = os.getpid()

    def __reduce__(self) -> NoReturn:
        raise BoundaryError("a recorded client cannot be copied or pickled: make another")


class HttpExchange[Response](ABC):
    def __init__(
        self, request: HttpRequest, credential: Credential | None, redirect: Redirect | None, runtime: Runtime
    ) -> None:
        if request.protocol not in ("http", "https") or not request.host:
            raise BoundaryError("the executor sends only http:// and https:// URLs that name a host")
        self.body, self._runtime = request.body, runtime
        self._origin = Origin(
            request.protocol, normal_host(request.host), request.port or DEFAULT_PORTS[request.protocol]
        )
        url = f"{request.protocol}://{authority(*self._origin[1:])}{request.target}"
        self.action = redirect.action.redirected(url, after_effect=redirect.acted) if redirect else current_action()
        stays = redirect is None or (redirect.had_credential and redirect.origin == self._origin)
        self._credential = credential if stays else None
        headers = [(name.lower(), value) for name, value in request.headers]
        self._added: dict[str, str] = {}
        if request.method not in _SAFE_METHODS and "idempotency-key" not in dict(headers):
            self._added["idempotency-key"] = idempotency_key(self.action.action_id)
        self.operation = self._resolve(request, url, headers, redirect)

    @abstractmethod
    async def send(self, added_headers: Mapping[str, str]) -> tuple[Response, int, Mapping[str, str]]:
        """Send a copy of the request with these headers set. Return the response, its status and its headers."""

    def redirect(self, status: int) -> Redirect:
        acted = self.operation.resolved.method not in _SAFE_METHODS and status not in _SEND_IT_THERE
        return Redirect(self.action, self._origin, self._credential is not None, acted)

    def may_repeat(self, outcome: Outcome, retry: Retry) -> bool:
        return outcome.state != "completed" or outcome.http_status in retry.statuses

    async def transmit(self) -> tuple[Response, Outcome]:
        added = {**self._added, "traceparent": format_traceparent(current_parent())}
        secret = None
        if credential := self._credential:
            secret = await self._runtime.call(credential.reveal)
            if not (secret.isascii() and secret.isprintable()):
                raise CredentialError(f"credential {credential.ref} has characters that a header cannot carry")
            added[credential.header] = credential.prefix + secret
        try:
            # A stock span in here would count the request twice, and could capture the credential's header.
            with attached(otel_context.set_value(otel_context._SUPPRESS_HTTP_INSTRUMENTATION_KEY, True)):
                response, status, headers = await self.send(added)
        except Exception as error:
            if secret:
                _hide(secret, error)
            raise
        pause = _retry_after(headers.get("retry-after", ""))
        return response, Outcome("completed", http_status=status, bytes_sent=len(self.body), retry_after=pause)

    def _resolve(
        self, request: HttpRequest, url: str, headers: list[tuple[str, str]], redirect: Redirect | None
    ) -> Operation:
        credential = self._credential
        injected = {credential.header.lower()} if credential else set()
        lines = tuple(f"{name}: {value}" for name, value in headers if name not in _TRACE_HEADERS | injected)
        resolved = pb.Operation(
            channel="http",
            **self._origin._asdict(),
            credential_ref=credential.ref if credential else "",
            method=request.method,
            path=readable(request.target.partition("?")[0]),
            header_names=sorted({*dict(headers), *self._added, *injected, "traceparent"}),
            idempotency_key=(dict(headers) | self._added).get("idempotency-key"),
            redirected_from=redirect.action.action_id if redirect else "",
        )
        # A Host header picks the site behind a shared address, so it is a destination too.
        sites = [_host_of(value) for name, value in headers if name == "host"]
        protocol, host, port = self._origin
        allowed = not credential or all(credential.may_reach(protocol, name, port) for name in (host, *sites))
        refusal = "" if allowed else "credential_not_allowed"
        return Operation(resolved, f"{request.method} {url}", lines, self.body, _multipart(lines, self.body), refusal)


class BodyBuffer:
    """A streamed body is read whole, since its digest is recorded before its first byte leaves."""

    def __init__(self, chunks: Iterable[bytes] = ()) -> None:
        self._chunks: list[bytes] = []
        self._size = 0
        for chunk in chunks:
            self.add(chunk)

    def add(self, chunk: bytes) -> None:
        self._size += len(chunk)
        if self._chunks and self._size > MAX_STREAMED_BODY_BYTES:
            raise BoundaryError(f"a streamed body is over the executor's {MAX_STREAMED_BODY_BYTES >> 20} MiB limit")
        self._chunks.append(chunk)

    def value(self) -> bytes:
        return b"".join(self._chunks)


def causes(error: BaseException, *, with_context: bool = True) -> list[BaseException]:
    """The error, and those that it wraps or that led to it."""
    found = [error]
    for member in found:
        related = (member.__cause__, member.__context__ if with_context else None, *member.args)
        found.extend(other for other in related if isinstance(other, BaseException) and other not in found)
    return found


def _hide(secret: str, error: Exception) -> None:
    """A server that echoes the request in a malformed answer gets the credential quoted in the parser's error."""
    for member in causes(error):
        member.args = tuple(
            str(part).replace(secret, "[credential]") if isinstance(part, str | bytes) and secret in str(part) else part
            for part in member.args
        )


def _multipart(lines: tuple[str, ...], body: bytes) -> tuple[bytes, ...]:
    """The same upload gets a new random boundary each time it is built, so the commitment leaves that out."""
    headers = "\n".join(lines)
    if not (found := _BOUNDARY.search(headers)):
        return ()
    return b"multipart", encode(headers[: found.start(1)] + headers[found.end(1) :]), *body.split(found[1].encode())


def _host_of(header: str) -> str:
    return re.sub(r":\d*$", "", header.strip()).strip("[]")


def _retry_after(header: str) -> float:
    if header.isdecimal():
        return float(header)
    date = email.utils.parsedate_tz(header)
    try:
        return max(email.utils.mktime_tz(date) - time.time(), 0) if date else 0
    except ValueError, OverflowError:
        return 0
