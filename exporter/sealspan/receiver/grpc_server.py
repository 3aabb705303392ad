"""OTLP over gRPC, and the executor's service on the same port."""

import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, NoReturn

import grpc
from google.rpc import error_details_pb2, status_pb2

from sealspan.config import Config
from sealspan.config.values import Address
from sealspan.errors import SealspanError
from sealspan.receiver.access import Access
from sealspan.receiver.ingest import Ingest, OverloadedError
from sealspan.receiver.replies import (
    ONLY_TRACES,
    RETRY_AFTER_SECONDS,
    CutOffError,
    NotServedError,
    acknowledgement,
    refusal_for,
)
from sealspan.receiver.tls import Certificates

EXPORT_WORKERS = 128
MAX_OPEN_EXPORTS = 256
EXECUTOR_WORKERS = 32
UPLOAD_SECONDS = 30
CROWDED_UPLOAD_SECONDS = 1
_SERVICE = "opentelemetry.proto.collector.{}.v1.{}Service"


class _CountingPool(ThreadPoolExecutor):
    def __init__(self, workers: int, name: str) -> None:
        super().__init__(workers, name)
        self.unfinished: set[Future[Any]] = set()

    def submit(self, work: Callable[..., Any], /, *arguments: Any, **named: Any) -> Future[Any]:
        self.unfinished.add(future := super().submit(work, *arguments, **named))
        future.add_done_callback(self.unfinished.discard)
        return future


class GrpcServer:
    def __init__(
        self,
        config: Config,
        ingest: Ingest,
        access: Access,
        others: Sequence[grpc.GenericRpcHandler],
        tls: Certificates | None,
    ) -> None:
        self._ingest, self._access = ingest, access
        self._uploads: dict[grpc.ServicerContext, float] = {}
        self._exporting = _CountingPool(EXPORT_WORKERS, "export")
        self._executing = ThreadPoolExecutor(EXECUTOR_WORKERS, "executor")

        # Declared as a stream, which is the same on the wire, so that a caller is checked before its body is read.
        def export(messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
            return self._export(messages, context)

        # Spans have their own threads, so that a flood of them cannot hold up executors and approvers.
        export.experimental_thread_pool = self._exporting  # type: ignore[attr-defined]
        behaviours = {("trace", "Trace"): export, ("metrics", "Metrics"): _only_traces, ("logs", "Logs"): _only_traces}
        handlers = [
            grpc.method_handlers_generic_handler(
                _SERVICE.format(*name), {"Export": grpc.stream_unary_rpc_method_handler(run)}
            )
            for name, run in behaviours.items()
        ]
        options = {
            "grpc.so_reuseport": 0,  # Otherwise a second server shares the port, silently.
            "grpc.max_receive_message_length": config.receiver.max_request_bytes,
            "grpc.server_handshake_timeout_ms": 10_000,
            "grpc.http2.min_ping_interval_without_data_ms": 5_000,
            "grpc.keepalive_permit_without_calls": 1,
        }
        self._server = grpc.server(self._executing, [*handlers, *others], options=list(options.items()))
        self.address = self._bind(config.receiver.grpc, tls)

    def start(self) -> None:
        self._server.start()

    def stop(self, grace: float) -> None:
        if not self._server.stop(grace).wait(0.5):
            # An idle client may never acknowledge the goodbye, so wait only for the calls in progress.
            for pool in (self._exporting, self._executing):
                pool.shutdown()
            self._server.stop(0).wait()

    def cancel_stalled_uploads(self) -> None:
        """Each upload holds a thread, so one that stops half way is ended: soon, if threads are scarce."""
        crowded = len(self._uploads) > EXPORT_WORKERS * 3 // 4
        for context, began in list(self._uploads.items()):
            if time.monotonic() - began > (CROWDED_UPLOAD_SECONDS if crowded else UPLOAD_SECONDS):
                context.cancel()

    def _bind(self, address: Address, tls: Certificates | None) -> Address:
        try:
            if not tls:
                return Address(address.host, self._server.add_insecure_port(str(address)))
            return Address(address.host, self._server.add_secure_port(str(address), tls.grpc_credentials()))
        except RuntimeError:
            raise SealspanError(f"cannot listen on {address} for gRPC: the port is in use or not allowed") from None

    def _export(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        try:
            caller = self._access.authenticate_grpc(context)
            caller.require("send")
            # Calls that wait for a thread hold memory too, and Ingest does not see them.
            if len(self._exporting.unfinished) > MAX_OPEN_EXPORTS:
                raise OverloadedError("the receiver is overloaded: try again shortly")
            self._ingest.check_room()
            return acknowledgement(
                self._ingest.export(self._read(messages, context), "protobuf", caller)
            ).SerializeToString()
        except Exception as error:
            _refuse(context, error)

    def _read(self, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        self._uploads[context] = time.monotonic()
        try:
            return next(messages)
        except StopIteration, grpc.RpcError:
            raise CutOffError("the call carried no whole message") from None
        finally:
            del self._uploads[context]


def _only_traces(_: Iterator[bytes], context: grpc.ServicerContext) -> NoReturn:
    _refuse(context, NotServedError(ONLY_TRACES))


def _refuse(context: grpc.ServicerContext, error: Exception) -> NoReturn:
    refusal = refusal_for(error)
    if refusal.retryable:
        retry = error_details_pb2.RetryInfo(retry_delay={"seconds": RETRY_AFTER_SECONDS})
        status = status_pb2.Status(code=refusal.grpc.value[0], message=refusal.message)
        status.details.add().Pack(retry)
        # The first is the standard place; Python's exporter reads only the second.
        context.set_trailing_metadata(
            (
                ("grpc-status-details-bin", status.SerializeToString()),
                ("google.rpc.retryinfo-bin", retry.SerializeToString()),
            )
        )
    context.abort(refusal.grpc, refusal.message)
