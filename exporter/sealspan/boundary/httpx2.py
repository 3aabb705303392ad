"""Transports that record each request before sending it: `httpx2.Client(transport=Transport(credential=...))`."""

import httpx2

from sealspan.boundary.httpx_family import AsyncRecording, SyncRecording


class Transport(SyncRecording, httpx2.HTTPTransport):
    library = httpx2


class AsyncTransport(AsyncRecording, httpx2.AsyncHTTPTransport):
    library = httpx2
