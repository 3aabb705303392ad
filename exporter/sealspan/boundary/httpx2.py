"""Transports for httpx2: `httpx2.Client(transport=Transport(credential=...))`."""

from typing import Any, cast

import httpx2

from sealspan.boundary.credentials import Credential
from sealspan.boundary.executor import Executor, Retry
from sealspan.boundary.httpx_family import Recorder


class Transport(httpx2.HTTPTransport):
    """Records each request before sending it. Other options (`verify`, `proxy`, ...) are httpx2's own."""

    def __init__(
        self,
        executor: Executor | None = None,
        *,
        credential: Credential | None = None,
        retry: Retry | None = None,
        **options: Any,
    ) -> None:
        self._recorder = Recorder(httpx2, executor, credential, retry, options)
        super().__init__(**options)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        return cast(httpx2.Response, self._recorder.handle(request, super()))


class AsyncTransport(httpx2.AsyncHTTPTransport):
    """The same for `httpx2.AsyncClient`, under asyncio."""

    def __init__(
        self,
        executor: Executor | None = None,
        *,
        credential: Credential | None = None,
        retry: Retry | None = None,
        **options: Any,
    ) -> None:
        self._recorder = Recorder(httpx2, executor, credential, retry, options)
        super().__init__(**options)

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        return cast(httpx2.Response, await self._recorder.handle_async(request, super()))
