"""Transports for httpx: `httpx.Client(transport=Transport(credential=...))`."""

from typing import Any, cast

import httpx

from sealspan.boundary.credentials import Credential
from sealspan.boundary.executor import Executor, Retry
from sealspan.boundary.httpx_family import Recorder


class Transport(httpx.HTTPTransport):
    """Records each request before sending it. Other options (`verify`, `proxy`, ...) are httpx's own."""

    def __init__(
        self,
        executor: Executor | None = None,
        *,
        credential: Credential | None = None,
        retry: Retry | None = None,
        **options: Any,
    ) -> None:
        self._recorder = Recorder(httpx, executor, credential, retry, options)
        super().__init__(**options)

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        return cast(httpx.Response, self._recorder.handle(request, super()))


class AsyncTransport(httpx.AsyncHTTPTransport):
    """The same for `httpx.AsyncClient`, under asyncio."""

    def __init__(
        self,
        executor: Executor | None = None,
        *,
        credential: Credential | None = None,
        retry: Retry | None = None,
        **options: Any,
    ) -> None:
        self._recorder = Recorder(httpx, executor, credential, retry, options)
        super().__init__(**options)

    async def handle_async_request(self, request: httpx.Request) -> httpx.Response:
        return cast(httpx.Response, await self._recorder.handle_async(request, super()))
