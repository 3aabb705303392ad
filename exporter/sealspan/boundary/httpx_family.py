"""httpx and httpx2 have the same interface, so these classes serve both."""

from collections.abc import Awaitable, Callable, Mapping
from functools import partial, wraps
from types import ModuleType
from typing import Any

from sealspan.boundary.credentials import Credential
from sealspan.boundary.errors import BoundaryError
from sealspan.boundary.executor import Executor, Retry
from sealspan.boundary.http import BodyBuffer, HttpExchange, HttpRequest, Recorder
from sealspan.boundary.operation import Outcome, not_sent
from sealspan.boundary.runtime import Asyncio, Blocking, Runtime, run_blocking

_REDIRECT = "sealspan.redirect"
_TRANSPORT_OPTIONS = ("credential", "retry", "verify", "cert", "trust_env", "http1", "http2", "limits", "proxy")


class _Recording:
    """Goes in front of a library's transport class, whose own options (`verify`, `proxy`, ...) it passes on."""

    library: ModuleType

    def __init__(
        self,
        executor: Executor | None = None,
        *,
        credential: Credential | None = None,
        retry: Retry | None = None,
        **options: Any,
    ) -> None:
        if options.get("retries"):
            raise BoundaryError("retries= would hide attempts from the record: pass retry=Retry(attempts=...)")
        if options.get("uds"):
            raise BoundaryError("uds= would send somewhere other than the recorded host")
        self._recorder = Recorder(executor, credential, retry)
        self._open_pool = partial(super().__init__, **options)
        self._open_pool()

    async def _perform(self, request: Any, body: bytes, send: Callable[[Any], Awaitable[Any]], runtime: Runtime) -> Any:
        request.stream = self.library.ByteStream(body)  # The original may be spent, and a 307 needs it again.
        recorder = self._recorder
        recorder.after_fork(self._open_pool)
        exchange = _Exchange(self.library, request, body, recorder.credential, send, runtime)
        response = await recorder.executor.perform(exchange, recorder.retry, runtime)
        if response.has_redirect_location:
            onward = exchange.redirect(response.status_code)
            request.extensions = {**request.extensions, _REDIRECT: (request, onward, exchange.came_by)}
        return response


class SyncRecording(_Recording):
    def handle_request(self, request: Any) -> Any:
        transport: Any = super()

        async def send(copy: Any) -> Any:
            return transport.handle_request(copy)

        return run_blocking(self._perform(request, BodyBuffer(request.stream).value(), send, Blocking()))


class AsyncRecording(_Recording):
    async def handle_async_request(self, request: Any) -> Any:
        transport: Any = super()
        body = BodyBuffer()
        async for chunk in request.stream:
            body.add(chunk)
        return await self._perform(request, body.value(), transport.handle_async_request, Asyncio())


def client_options(
    transport: type[_Recording],
    executor: Executor | None,
    options: Mapping[str, Any],
) -> dict[str, Any]:
    """Give the transport what is its own: a client would ignore `verify`, and send through `proxy` unrecorded."""
    if named := options.keys() & {"mounts", "transport"}:
        raise BoundaryError(f"{min(named)}= would send requests past the record")
    own = {name: value for name, value in options.items() if name in _TRANSPORT_OPTIONS}
    others = {name: value for name, value in options.items() if name not in own or name == "trust_env"}
    # A client that is given a transport ignores the proxy variables, so each of their routes gets one of ours.
    follows_variables = options.get("trust_env", True) and options.get("proxy") is None
    routes = transport.library._utils.get_environment_proxies() if follows_variables else {}
    mounts = {pattern: proxy and transport(executor, **own | {"proxy": proxy}) for pattern, proxy in routes.items()}
    return {**others, "transport": transport(executor, **own), "mounts": mounts}


def guard_routes(client_class: Any) -> None:
    """Make a client refuse a request that a transport of ours covers, but another route would take.

    A transport is told nothing of its client, or of a request that passes it, so only the client can notice.
    Clients that hold no transport of ours choose as before.
    """
    choose = client_class._transport_for_url

    @wraps(choose)
    def choose_recorded(client: Any, url: Any) -> Any:
        chosen = choose(client, url)
        covering = client._transport, *(mounted for pattern, mounted in client._mounts.items() if pattern.matches(url))
        if not isinstance(chosen, _Recording) and any(isinstance(other, _Recording) for other in covering):
            raise BoundaryError(
                "the client's proxy=, mounts= or proxy variables would send this request past the record: "
                "give the client sealspan's transport as transport=, and give proxy= to that transport"
            )
        return chosen

    client_class._transport_for_url = choose_recorded


class _Exchange(HttpExchange[Any]):
    def __init__(
        self,
        library: ModuleType,
        request: Any,
        body: bytes,
        credential: Credential | None,
        send: Callable[[Any], Awaitable[Any]],
        runtime: Runtime,
    ) -> None:
        self._library, self._request, self._send = library, request, send
        redirected, onward, earlier = request.extensions.get(_REDIRECT, (None, None, None))
        self.came_by = earlier if redirected is request else onward  # The same object is a resend, not the next hop.
        url = request.url
        target = request.extensions.get("target") or url.raw_path
        headers = [(name.decode("latin-1"), value.decode("latin-1")) for name, value in request.headers.raw]
        described = HttpRequest(
            request.method, url.scheme, url.raw_host.decode(), url.port, target.decode("latin-1"), headers, body
        )
        super().__init__(described, credential, self.came_by, runtime)

    async def send(self, added_headers: Mapping[str, str]) -> tuple[Any, int, Mapping[str, str]]:
        original = self._request
        copy = self._library.Request(
            original.method,
            original.url,
            headers=original.headers,
            stream=self._library.ByteStream(self.body),
            extensions=original.extensions,
        )
        copy.headers.update(added_headers)
        response = await self._send(copy)
        return response, response.status_code, response.headers

    def explain(self, error: BaseException) -> Outcome:
        library, error_type = self._library, type(error).__name__
        if isinstance(error, library.ConnectError | library.ConnectTimeout | library.PoolTimeout | library.ProxyError):
            return not_sent(error)
        if isinstance(error, library.ReadTimeout):
            return Outcome("timeout", bytes_sent=len(self.body), error_type=error_type)
        return Outcome("timeout" if isinstance(error, library.WriteTimeout) else "interrupted", error_type=error_type)

    async def discard(self, result: Any) -> None:
        if isinstance(result.stream, self._library.SyncByteStream):
            result.close()
        else:
            await result.aclose()
