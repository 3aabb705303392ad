"""Unary gRPC calls over blocking sockets.

grpcio's client runs background threads that a forked child inherits in a broken state, and the executor lives in
other people's programs. This channel has no threads and no locks: a child just opens its own connections.
"""

import contextlib
import os
import socket
import ssl
import time
import weakref
from collections import deque
from urllib.parse import unquote

import h2.config
import h2.connection
import h2.events
import h2.exceptions
from google.protobuf.message import Message

from sealspan.boundary.endpoint import Endpoint
from sealspan.boundary.errors import ReceiverAccessError, ReceiverRejectedError, ReceiverUnavailableError

SERVICE_PATH = "/sealspan.executor.v1.Executor/"
MAX_IDLE_SECONDS = 30  # Past this, a firewall may have dropped the connection without telling either end.
MAX_IDLE_CONNECTIONS = 8
_PREFIX_BYTES = 5  # Before each message: a compression flag, and its length.
_PASSING_STATUSES = {b"1", b"4", b"8", b"14"}  # CANCELLED, DEADLINE_EXCEEDED, RESOURCE_EXHAUSTED, UNAVAILABLE
_ACCESS_STATUSES = {b"7", b"16"}  # PERMISSION_DENIED, UNAUTHENTICATED
_UNIMPLEMENTED = b"12"
_WRONG_PORT = "Set SEALSPAN_ENDPOINT to the gRPC address of `sealspan serve`."


class NoReplyError(ReceiverUnavailableError):
    """The call left, so the receiver may have carried it out."""


class Channel:
    """Safe to share between threads, and across a fork."""

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint
        self._idle: deque[_Connection] = deque()
        weakref.finalize(self, _close_all, self._idle)

    def call[Reply: Message](self, method: str, request: Message, reply_type: type[Reply], timeout: float) -> Reply:
        """Every method of the service can be repeated, so a kept connection that fails is replaced at once."""
        payload, deadline = request.SerializeToString(), time.monotonic() + timeout
        unanswered = None
        if connection := self._take_idle():
            try:
                return reply_type.FromString(self._exchange(connection, method, payload, deadline))
            except NoReplyError as error:
                unanswered = error
        try:
            connection = _Connection(self.endpoint, deadline)
        except ssl.SSLCertVerificationError as error:
            raise ReceiverAccessError(f"the receiver at {self.endpoint} is not trusted: {error}") from None
        except OSError as error:
            kind = NoReplyError if unanswered else ReceiverUnavailableError
            raise kind(f"cannot reach the receiver at {self.endpoint}: {error.strerror or error}") from None
        return reply_type.FromString(self._exchange(connection, method, payload, deadline))

    def close(self) -> None:
        _close_all(self._idle)

    def _take_idle(self) -> _Connection | None:
        with contextlib.suppress(IndexError):
            while not (connection := self._idle.pop()).is_reusable():
                connection.close()
            return connection
        return None

    def _exchange(self, connection: _Connection, method: str, payload: bytes, deadline: float) -> bytes:
        try:
            headers, body = connection.exchange(method, payload, deadline)
        except BaseException as error:
            connection.close()
            if isinstance(error, TimeoutError):
                raise NoReplyError(f"the receiver at {self.endpoint} did not answer in time") from None
            if isinstance(error, OSError | h2.exceptions.H2Error):
                cause = f"{self.endpoint} gave no gRPC answer ({type(error).__name__})"
                raise NoReplyError(f"{cause}: it has stopped, or its port or TLS settings differ") from None
            raise
        if len(self._idle) < MAX_IDLE_CONNECTIONS:
            self._idle.append(connection)
        else:
            connection.close()
        self._check_status(headers)
        return body[_PREFIX_BYTES:]

    def _check_status(self, headers: dict[bytes, bytes]) -> None:
        status, message = headers.get(b"grpc-status"), unquote(headers.get(b"grpc-message", b""))
        if status == b"0":
            return
        if status in _PASSING_STATUSES or headers.get(b":status") in (b"429", b"502", b"503", b"504"):
            raise NoReplyError(f"the receiver at {self.endpoint} cannot record now: {message}")
        if status in (None, _UNIMPLEMENTED):
            raise ReceiverRejectedError(f"{self.endpoint} does not offer the executor's service. {_WRONG_PORT}")
        kind = ReceiverAccessError if status in _ACCESS_STATUSES else ReceiverRejectedError
        raise kind(f"the receiver at {self.endpoint} refused: {message}")


class _Connection:
    """One HTTP/2 connection, used for one call at a time."""

    def __init__(self, endpoint: Endpoint, deadline: float) -> None:
        self._process, self._last_used = os.getpid(), time.monotonic()
        self._socket = socket.create_connection((endpoint.host, endpoint.port), _time_left(deadline))
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if endpoint.tls:
            self._socket = endpoint.tls.wrap_socket(self._socket, server_hostname=endpoint.host)
        self._headers = [
            (":method", "POST"),
            (":scheme", "https" if endpoint.tls else "http"),
            (":authority", str(endpoint)),
            ("content-type", "application/grpc"),
            ("te", "trailers"),
            *([("authorization", endpoint.authorization)] if endpoint.authorization else []),
        ]
        settings = h2.config.H2Configuration(validate_outbound_headers=False, validate_inbound_headers=False)
        self._http2 = h2.connection.H2Connection(settings)
        self._http2.initiate_connection()

    def is_reusable(self) -> bool:
        return self._process == os.getpid() and time.monotonic() - self._last_used < MAX_IDLE_SECONDS

    def close(self) -> None:
        # No goodbye is sent: after a fork, the parent may still be using the connection.
        self._socket.close()

    def exchange(self, method: str, payload: bytes, deadline: float) -> tuple[dict[bytes, bytes], bytes]:
        """The reply's headers and trailers together, and its body."""
        stream = self._http2.get_next_available_stream_id()
        self._http2.send_headers(stream, [(":path", SERVICE_PATH + method), *self._headers])
        unsent = memoryview(b"\0" + len(payload).to_bytes(4) + payload)
        headers: dict[bytes, bytes] = {}
        body = bytearray()
        while True:
            unsent = self._queue(stream, unsent)
            self._socket.settimeout(_time_left(deadline))
            if outgoing := self._http2.data_to_send():
                self._socket.sendall(outgoing)
            if not (incoming := self._socket.recv(65536)):
                raise ConnectionResetError
            for event in self._http2.receive_data(incoming):
                match event:
                    case h2.events.ResponseReceived() | h2.events.TrailersReceived():
                        headers.update(event.headers)
                    case h2.events.DataReceived():
                        body += event.data
                        self._http2.acknowledge_received_data(event.flow_controlled_length, stream)
                    case h2.events.StreamEnded():
                        self._last_used = time.monotonic()
                        return headers, bytes(body)
                    case h2.events.StreamReset() if event.stream_id == stream:
                        raise ConnectionAbortedError

    def _queue(self, stream: int, unsent: memoryview) -> memoryview:
        """Queue as much as flow control allows, and return the rest."""
        while unsent and (room := self._http2.local_flow_control_window(stream)) > 0:
            size = min(room, self._http2.max_outbound_frame_size)
            self._http2.send_data(stream, bytes(unsent[:size]), end_stream=size >= len(unsent))
            unsent = unsent[size:]
        return unsent


def _close_all(connections: deque[_Connection]) -> None:
    with contextlib.suppress(IndexError):
        while True:
            connections.pop().close()


def _time_left(deadline: float) -> float:
    if (left := deadline - time.monotonic()) <= 0:
        raise TimeoutError("timed out")
    return left
