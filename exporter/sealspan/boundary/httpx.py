"""Transports that record each request before sending it: `httpx.Client(transport=Transport(credential=...))`."""

import httpx

from sealspan.boundary.httpx_family import AsyncRecording, SyncRecording


class Transport(SyncRecording, httpx.HTTPTransport):
    library = httpx


class AsyncTransport(AsyncRecording, httpx.AsyncHTTPTransport):
    library = httpx
