"""Clients that record each request before sending it: `client = recorded_client(credential=...)`."""

from typing import Any

import httpx

from sealspan.boundary.executor import Executor
from sealspan.boundary.httpx_family import AsyncRecording, SyncRecording, client_options, guard_routes

guard_routes(httpx.Client)
guard_routes(httpx.AsyncClient)


class Transport(SyncRecording, httpx.HTTPTransport):
    library = httpx


class AsyncTransport(AsyncRecording, httpx.AsyncHTTPTransport):
    library = httpx


def recorded_client(executor: Executor | None = None, **options: Any) -> httpx.Client:
    """Takes `credential=`, `retry=` and the client's own options."""
    return httpx.Client(**client_options(Transport, executor, options))


def recorded_async_client(executor: Executor | None = None, **options: Any) -> httpx.AsyncClient:
    return httpx.AsyncClient(**client_options(AsyncTransport, executor, options))
