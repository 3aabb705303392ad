"""OTLP over HTTP, with the health and metrics endpoints."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import prometheus_client
from aiohttp import web
from aiohttp.http import HttpProcessingError
from google.protobuf import json_format
from google.protobuf.message import Message
from google.rpc import status_pb2

from sealspan.config import Config
from sealspan.config.values import Address
from sealspan.errors import SealspanError, UnavailableError
from sealspan.receiver.access import Access, Caller, ForbiddenError
from sealspan.receiver.ingest import Encoding, Ingest, OverloadedError, Receipt, decompress, too_large
from sealspan.receiver.replies import (
    ONLY_TRACES,
    RETRY_AFTER_SECONDS,
    NotServedError,
    UnsupportedTypeError,
    WrongMethodError,
    acknowledgement,
    refusal_for,
)
from sealspan.receiver.tls import Certificates, names_in
from sealspan_processors.errors import MalformedRequestError

EXPORT_WORKERS = 64
UPLOAD_SECONDS = 30
IDLE_SECONDS = 120
_PROTOBUF, _JSON = "application/x-protobuf", "application/json"
_ENCODINGS: dict[str, Encoding] = {_PROTOBUF: "protobuf", "application/protobuf": "protobuf", _JSON: "json"}
_COMPRESSED = {"identity": False, "": False, "gzip": True, "x-gzip": True, "deflate": True}


class HttpServer:
    def __init__(self, config: Config, ingest: Ingest, access: Access, tls: Certificates | None) -> None:
        self._ingest, self._access = ingest, access
        self._limit = config.receiver.max_request_bytes
        self._tls = tls.http_context if tls else None
        self.address = config.receiver.http
        self._workers = ThreadPoolExecutor(EXPORT_WORKERS, "export")
        self._inflating = ThreadPoolExecutor(1, "inflate")
        self._held_bytes = 0

    async def start(self, drain_seconds: float) -> None:
        # aiohttp's own log lines quote what a client sent.
        silent = logging.Logger("aiohttp", logging.CRITICAL + 1)
        server = web.Server(
            self._handle, auto_decompress=False, access_log=None, logger=silent, keepalive_timeout=IDLE_SECONDS
        )
        self._runner = web.ServerRunner(server, shutdown_timeout=drain_seconds)
        await self._runner.setup()
        try:
            await web.TCPSite(self._runner, self.address.host, self.address.port, ssl_context=self._tls).start()
        except OSError as error:
            raise SealspanError(f"cannot listen on {self.address} for HTTP: {error.strerror}") from None
        self.address = Address(self.address.host, self._runner.addresses[0][1])

    async def stop(self) -> None:
        await self._runner.cleanup()
        await asyncio.to_thread(self._workers.shutdown)

    async def _handle(self, request: web.BaseRequest) -> web.Response:
        try:
            match request.path:
                case "/v1/traces":
                    return _reply(request, acknowledgement(await self._export(request)))
                case "/v1/metrics" | "/v1/logs":
                    raise NotServedError(ONLY_TRACES)
                case "/healthz":
                    return web.Response(text="ok\n")
                case "/readyz":
                    return self._readiness()
                case "/metrics":
                    self._caller(request).require("read")
                    page = prometheus_client.generate_latest()
                    return web.Response(body=page, headers={"Content-Type": prometheus_client.CONTENT_TYPE_LATEST})
            raise NotServedError("nothing is served at this path: POST traces to /v1/traces")
        except Exception as error:
            refusal = refusal_for(error)
        response = _reply(request, status_pb2.Status(code=refusal.grpc.value[0], message=refusal.message), refusal.http)
        if refusal.retryable:
            response.headers["Retry-After"] = str(RETRY_AFTER_SECONDS)
        response.headers.update({401: {"WWW-Authenticate": "Bearer"}, 405: {"Allow": "POST"}}.get(refusal.http, {}))
        return response

    def _readiness(self) -> web.Response:
        try:
            self._ingest.store.check_ready()
        except UnavailableError as error:
            return web.Response(status=503, text=f"{error}\n")
        return web.Response(text="ready\n")

    def _caller(self, request: web.BaseRequest) -> Caller:
        # Browsers name the page's origin on every POST, also after DNS rebinding. No SDK outside one does.
        if "Origin" in request.headers:
            raise ForbiddenError("requests from web pages are not accepted")
        names = names_in(request.get_extra_info("peercert") or {})
        return self._access.authenticate(request.headers.get("Authorization"), names)

    async def _export(self, request: web.BaseRequest) -> Receipt:
        caller = self._caller(request)
        caller.require("send")
        if request.method != "POST":
            raise WrongMethodError("traces are sent with POST")
        if not (encoding := _ENCODINGS.get(request.content_type)):
            raise UnsupportedTypeError(f"the content type must be {_PROTOBUF} or {_JSON}")
        if (compressed := _COMPRESSED.get(request.headers.get("Content-Encoding", "").strip().lower())) is None:
            raise UnsupportedTypeError("the content encoding must be gzip, deflate or none")
        if (request.content_length or 0) > self._limit:
            raise too_large(self._limit)
        self._ingest.check_room()
        if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
            request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")

        loop, held = asyncio.get_running_loop(), 0

        def hold(size: int) -> None:
            nonlocal held
            held, self._held_bytes = held + size, self._held_bytes + size
            if self._held_bytes > 3 * self._limit:
                raise OverloadedError("the receiver is overloaded: try again shortly")

        try:
            body = await self._read(request, hold)
            if compressed:
                body = await loop.run_in_executor(self._inflating, decompress, body, self._limit)
                hold(len(body))
            return await loop.run_in_executor(self._workers, self._ingest.export, body, encoding, caller)
        finally:
            self._held_bytes -= held

    async def _read(self, request: web.BaseRequest, hold: Callable[[int], None]) -> bytes:
        chunks, size = [], 0
        try:
            async with asyncio.timeout(UPLOAD_SECONDS):
                while chunk := await request.content.readany():
                    if (size := size + len(chunk)) > self._limit:
                        raise too_large(self._limit)
                    hold(len(chunk))
                    chunks.append(chunk)
        except TimeoutError:
            raise UnavailableError(f"the body did not arrive within {UPLOAD_SECONDS} seconds") from None
        except web.RequestPayloadError, HttpProcessingError, ConnectionError:
            raise MalformedRequestError("the body is cut short or wrongly chunked") from None
        return b"".join(chunks)


def _reply(request: web.BaseRequest, message: Message, status: int = 200) -> web.Response:
    if request.content_type == _JSON:
        text = json_format.MessageToJson(message, indent=None)
        return web.Response(status=status, body=text.encode(), content_type=_JSON)
    return web.Response(status=status, body=message.SerializeToString(), content_type=_PROTOBUF)
