"""Clients that record each request before sending it: `client = recorded_client(credential=...)`."""

from typing import Any

import httpx2

from sealspan.boundary.executor import Executor
from sealspan.boundary.httpx_family import AsyncRecording, SyncRecording, client_options, guard_routes

guard_routes(httpx2.Client)
guard_routes(httpx2.AsyncClient)


class Transport(SyncRecording, httpx2.HTTPTransport):
    library = httpx2


class AsyncTransport(AsyncRecording, httpx2.AsyncHTTPTransport):
    library = httpx2


def recorded_client(executor: Executor | None = None, **options: Any) -> httpx2.Client:
    """Takes `credential=`, `retry=` and the client's own options."""
    return httpx2.Client(**client_options(Transport, executor, options))


def recorded_async_client(executor: Executor | None = None, **options: Any) -> httpx2.AsyncClient:
    return httpx2.AsyncClient(**client_options(AsyncTransport, executor, options))
