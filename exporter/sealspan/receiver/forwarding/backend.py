"""OTLP clients that send ready-made bytes, and sort the backend's answers by what to do next."""

import gzip
import re
import ssl
import time
from collections.abc import Iterable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import cast

import grpc
import requests
from google.protobuf import json_format
from google.protobuf.message import DecodeError
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from grpc import StatusCode
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from sealspan.config import ConfigError
from sealspan.config.forward import ForwardConfig
from sealspan.config.values import read_pem
from sealspan.errors import SealspanError, UnavailableError

TIMEOUT_SECONDS = 30
_EXPORT = "/opentelemetry.proto.collector.trace.v1.TraceService/Export"
_STATUS_TRAILER = "grpc-status-details-bin"
_TRACES_PATH = "/v1/traces"

_GRPC_PASSING = {
    *(StatusCode.CANCELLED, StatusCode.DEADLINE_EXCEEDED, StatusCode.ABORTED, StatusCode.RESOURCE_EXHAUSTED),
    *(StatusCode.OUT_OF_RANGE, StatusCode.UNAVAILABLE, StatusCode.DATA_LOSS),
}
_HTTP_PASSING = {408, 429, 502, 503, 504}
# OTLP lets a client drop the batch on these. They are about the settings, not the spans, so the spans wait.
_GRPC_MISCONFIGURED = {StatusCode.UNAUTHENTICATED, StatusCode.PERMISSION_DENIED, StatusCode.UNIMPLEMENTED}
_HTTP_MISCONFIGURED = {*range(300, 400), 401, 403, 404, 405, 407, 415}
# gRPC has no code for it, so only these words, which its libraries use, tell a size limit from a rate limit.
_GRPC_TOO_LARGE = re.compile(r"larger than|too large|exceeds (the )?maximum [a-z ]*size", re.IGNORECASE)


class RetryLaterError(UnavailableError):
    def __init__(self, cause: str, delay: float | None = None) -> None:
        super().__init__(cause)
        self.delay = delay or 0


class ExhaustedError(RetryLaterError):
    """The backend does not say whether the request was too large or came too soon."""


class RefusedError(SealspanError):
    """Sending the same request again cannot help."""


class TooLargeError(RefusedError):
    pass


class GrpcBackend:
    def __init__(self, config: ForwardConfig) -> None:
        self._config, url = config, config.url
        target = url.netloc if url.port else f"{url.netloc}:{443 if url.scheme == 'https' else 4317}"
        options = [("grpc.max_reconnect_backoff_ms", 5000)]
        compression = grpc.Compression.Gzip if config.compression == "gzip" else None
        if url.scheme == "https":
            files = (read_pem(path) if path else None for path in (config.ca_file, config.key_file, config.cert_file))
            self._channel = grpc.secure_channel(target, grpc.ssl_channel_credentials(*files), options, compression)
        else:
            self._channel = grpc.insecure_channel(target, options, compression)
        self._export: grpc.UnaryUnaryMultiCallable[bytes, bytes] = self._channel.unary_unary(_EXPORT)

    def export(self, body: bytes) -> int:
        """Return how many of the spans the backend rejected."""
        metadata = tuple(self._config.header_values().items())
        try:
            return _rejected_in(self._export(body, timeout=TIMEOUT_SECONDS, metadata=metadata))
        except grpc.RpcError as error:
            code, delay, details = error.code(), _grpc_delay(error), error.details() or ""
        # The backend's own words could quote a span.
        cause = details if details.startswith(("failed to connect", "errors resolving")) else code.name
        if code in (StatusCode.RESOURCE_EXHAUSTED, StatusCode.OUT_OF_RANGE) and delay is None:
            raise TooLargeError(cause) if _GRPC_TOO_LARGE.search(details) else ExhaustedError(cause)
        raise RetryLaterError(cause, delay) if code in _GRPC_PASSING | _GRPC_MISCONFIGURED else RefusedError(cause)


class HttpBackend:
    def __init__(self, config: ForwardConfig) -> None:
        self._config = config
        self._url = config.url.geturl().rstrip("/").removesuffix(_TRACES_PATH) + _TRACES_PATH
        self._session = requests.Session()
        self._session.auth = lambda request: request  # Or ~/.netrc would replace the Authorization header.
        if config.cert_file:
            self._session.cert = str(config.cert_file), str(config.key_file)

    def export(self, body: bytes) -> int:
        """Return how many of the spans the backend rejected."""
        headers = self._config.header_values() | {"content-type": "application/x-protobuf"}
        if self._config.compression == "gzip":
            body, headers["content-encoding"] = gzip.compress(body, compresslevel=1), "gzip"
        trusted = str(self._config.ca_file) if self._config.ca_file else True
        try:
            reply = self._session.post(
                self._url, body, headers=headers, verify=trusted, timeout=TIMEOUT_SECONDS, allow_redirects=False
            )
        except requests.RequestException as error:
            raise RetryLaterError(str(error)) from None
        status, cause = reply.status_code, f"HTTP {reply.status_code}"
        if status < HTTPStatus.MULTIPLE_CHOICES:
            if reply.headers.get("content-type", "").startswith("text/html"):
                raise RetryLaterError("a web page, not an OTLP reply")
            return _rejected_in(reply.content)
        if status in _HTTP_PASSING | _HTTP_MISCONFIGURED:
            raise RetryLaterError(cause, _http_delay(reply.headers.get("retry-after", "")))
        raise TooLargeError(cause) if status == HTTPStatus.REQUEST_ENTITY_TOO_LARGE else RefusedError(cause)


def open_backend(config: ForwardConfig) -> GrpcBackend | HttpBackend:
    """Fail now, rather than at the first span, if a secret or a certificate cannot be read."""
    config.header_values()
    try:
        context = ssl.create_default_context(cafile=config.ca_file)
        if config.cert_file:
            context.load_cert_chain(config.cert_file, config.key_file, password="")
    except OSError as error:
        raise ConfigError(f"forward: ca_file, cert_file or key_file cannot be loaded: {error}") from None
    return GrpcBackend(config) if config.protocol == "grpc" else HttpBackend(config)


def _rejected_in(reply: bytes) -> int:
    """Some backends answer protobuf in JSON or plain text, whatever content type they state."""
    response = ExportTraceServiceResponse()
    try:
        json_format.Parse(reply.decode("utf-8-sig", "replace"), response, ignore_unknown_fields=True)
    except json_format.ParseError:
        with suppress(DecodeError):
            response.MergeFromString(reply)
    return int(response.partial_success.rejected_spans)


def _grpc_delay(error: grpc.RpcError) -> float | None:
    trailers = dict(cast(Iterable[tuple[str, bytes]], error.trailing_metadata() or ()))
    retry = RetryInfo()
    with suppress(DecodeError):
        if any(detail.Unpack(retry) for detail in Status.FromString(trailers.get(_STATUS_TRAILER, b"")).details):
            return float(retry.retry_delay.ToTimedelta().total_seconds())
    return None


def _http_delay(retry_after: str) -> float | None:
    with suppress(ValueError):
        if retry_after.isdecimal():
            return float(retry_after)
        return parsedate_to_datetime(retry_after).timestamp() - time.time()
    return None
