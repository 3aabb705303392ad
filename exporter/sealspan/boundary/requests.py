"""An adapter for requests: `session = recorded_session(credential=...)`, or mount `Adapter` yourself."""

import itertools
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import requests
import requests.adapters
import urllib3.util

from sealspan.boundary.credentials import Credential
from sealspan.boundary.errors import BoundaryError
from sealspan.boundary.executor import Executor, Retry
from sealspan.boundary.http import BodyBuffer, HttpExchange, HttpRequest, Recorder, Redirect, causes
from sealspan.boundary.operation import Outcome, not_sent
from sealspan.boundary.runtime import Blocking, run_blocking

_READ_BYTES = 1024 * 1024
# These end before a request's first byte is written. `connect` includes a proxy's tunnel and the TLS handshake.
_BEFORE_SENDING = {
    ("requests.adapters", "get_connection_with_tls_context"),
    ("requests.adapters", "cert_verify"),
    ("urllib3.connection", "connect"),
    ("http.client", "putheader"),
}


class Adapter(requests.adapters.HTTPAdapter):
    """Records each request before sending it. Other options (`pool_maxsize`, ...) are HTTPAdapter's own."""

    __attrs__ = [*requests.adapters.HTTPAdapter.__attrs__, "_recorder"]  # noqa: RUF012

    def __init__(
        self,
        executor: Executor | None = None,
        *,
        credential: Credential | None = None,
        retry: Retry | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self._recorder = Recorder(executor, credential, retry)

    def send(self, request: requests.PreparedRequest, *arguments: Any, **options: Any) -> requests.Response:
        if self.max_retries.total not in (0, False):
            raise BoundaryError("max_retries would hide attempts from the record: pass retry=Retry(attempts=...)")
        recorder, send = self._recorder, super().send
        recorder.after_fork(self.close)
        exchange = _Exchange(request, recorder.credential, lambda copy: send(copy, *arguments, **options))
        response = run_blocking(recorder.executor.perform(exchange, recorder.retry, Blocking()))
        if response.is_redirect:
            exchange.mark_redirected(response.status_code)
        return response


class _RecordedSession(requests.Session):
    def get_adapter(self, url: str) -> requests.adapters.BaseAdapter:
        if not isinstance(adapter := super().get_adapter(url), Adapter):
            raise BoundaryError(
                f"the mounted {type(adapter).__name__} would send requests past the record: "
                "mount sealspan.boundary.requests.Adapter, which takes HTTPAdapter's options"
            )
        return adapter


def recorded_session(
    executor: Executor | None = None, *, credential: Credential | None = None, retry: Retry | None = None
) -> requests.Session:
    """A session with the adapter on every URL, so that no redirect can leave the record."""
    session, adapter = _RecordedSession(), Adapter(executor, credential=credential, retry=retry)
    session.mount("https://", adapter)
    session.mount("http://", adapter)
    return session


@dataclass(frozen=True)
class _RedirectMark:
    """Poses as a response hook, because hooks are all that requests hands on to the next hop untouched."""

    request: requests.PreparedRequest
    onward: Redirect
    earlier: Redirect | None

    def __call__(self, response: requests.Response, **_: Any) -> None:
        return None


class _Exchange(HttpExchange[requests.Response]):
    def __init__(
        self,
        request: requests.PreparedRequest,
        credential: Credential | None,
        send: Callable[[requests.PreparedRequest], requests.Response],
    ) -> None:
        self._request, self._send = request, send
        self._came_by = None
        for hook in request.hooks["response"]:
            if isinstance(hook, _RedirectMark):
                self._came_by = hook.earlier if hook.request is request else hook.onward
        url = urllib3.util.parse_url(request.url or "")
        described = HttpRequest(
            request.method or "GET",
            url.scheme or "",
            (url.host or "").strip("[]"),
            url.port,
            request.path_url,
            [(_text(name), _text(value)) for name, value in request.headers.items()],
            BodyBuffer(_chunks(request.body)).value(),
        )
        super().__init__(described, credential, self._came_by, Blocking())

    def mark_redirected(self, status: int) -> None:
        hooks = [hook for hook in self._request.hooks["response"] if not isinstance(hook, _RedirectMark)]
        mark = _RedirectMark(self._request, self.redirect(status), self._came_by)
        self._request.hooks = {**self._request.hooks, "response": [*hooks, mark]}

    async def send(self, added_headers: Mapping[str, str]) -> tuple[requests.Response, int, Mapping[str, str]]:
        copy = self._request.copy()
        copy.headers.update(added_headers)
        if copy.body is not None:
            copy.body = self.body
        # Results and errors get the caller's request back, since the copy holds the credential.
        try:
            response = self._send(copy)
        except requests.RequestException as error:
            error.request = self._request
            raise
        response.request = self._request
        return response, response.status_code, response.headers

    def explain(self, error: BaseException) -> Outcome:
        chain = causes(error, with_context=False)  # A context may be an earlier request's error.
        # The type cannot tell: SSLError, ConnectionError and ReadTimeout are raised both before and after sending.
        frames = (frame for member in chain for frame, _ in traceback.walk_tb(member.__traceback__))
        if any((frame.f_globals.get("__name__"), frame.f_code.co_name) in _BEFORE_SENDING for frame in frames):
            return not_sent(error)
        if isinstance(error, requests.ReadTimeout):
            return Outcome("timeout", bytes_sent=len(self.body), error_type=type(error).__name__)
        timed_out = any(isinstance(member, TimeoutError) for member in chain[1:])
        return Outcome("timeout" if timed_out else "interrupted", error_type=type(error).__name__)

    async def discard(self, result: requests.Response) -> None:
        result.close()


def _text(value: str | bytes) -> str:
    return value if isinstance(value, str) else value.decode("latin-1")


def _chunks(body: Any) -> Iterator[bytes]:
    if hasattr(body, "read"):
        body = itertools.takewhile(len, map(body.read, itertools.repeat(_READ_BYTES)))
    elif isinstance(body, str | bytes | bytearray | memoryview):
        body = [body]
    for chunk in body or ():
        yield chunk.encode() if isinstance(chunk, str) else bytes(chunk)
