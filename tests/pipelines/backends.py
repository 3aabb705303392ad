"""Tracing backends that answer as a test tells them to."""

import gzip
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import grpc
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)


class Answer(NamedTuple):
    http: int = 200
    grpc: str = "OK"
    retry_after: int | None = None
    rejected: int = 0
    words: str = "the backend's own words"
    body: bytes | None = None
    """In place of the protobuf reply."""


class Backend:
    """Gives the `answers` in turn, and then `usual`."""

    def __init__(self):
        self.answers, self.usual, self.max_bytes = [], Answer(), 4 << 20
        self.names, self.arrivals, self.headers = [], [], {}
        self.too_large = Answer(413, "RESOURCE_EXHAUSTED", words="grpc: received message larger than max (9 vs. 8)")

    def take(self, body, headers):
        self.arrivals.append(time.monotonic())
        self.headers = headers
        answer = self.answers.pop(0) if self.answers else self.usual
        if len(body) > self.max_bytes:
            answer = self.too_large
        if answer.http == 200:
            groups = ExportTraceServiceRequest.FromString(body).resource_spans
            self.names += [span.name for group in groups for scope in group.scope_spans for span in scope.spans]
        reply = ExportTraceServiceResponse(partial_success={"rejected_spans": answer.rejected})
        return answer, reply.SerializeToString() if answer.body is None else answer.body


class HttpBackend(Backend):
    protocol = "http/protobuf"

    def __enter__(self):
        backend = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                assert self.path == "/v1/traces"
                body = gzip.decompress(self.rfile.read(int(self.headers["Content-Length"])))
                answer, reply = backend.take(body, self.headers)
                self.send_response(answer.http)
                self.send_header("Location", "/elsewhere")
                if answer.retry_after:
                    self.send_header("Retry-After", answer.retry_after)
                self.end_headers()
                self.wfile.write(reply)

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.endpoint = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=[0.01]).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()


class GrpcBackend(Backend):
    protocol = "grpc"

    def __enter__(self):
        methods = {"Export": grpc.unary_unary_rpc_method_handler(self._export)}
        service = grpc.method_handlers_generic_handler("opentelemetry.proto.collector.trace.v1.TraceService", methods)
        self._server = grpc.server(ThreadPoolExecutor(1), [service])
        self.endpoint = f"http://127.0.0.1:{self._server.add_insecure_port('127.0.0.1:0')}"
        self._server.start()
        return self

    def __exit__(self, *_):
        self._server.stop(0).wait()

    def _export(self, body, context):
        answer, reply = self.take(body, dict(context.invocation_metadata()))
        if answer.retry_after:
            status = Status(code=grpc.StatusCode[answer.grpc].value[0])
            status.details.add().Pack(RetryInfo(retry_delay={"seconds": answer.retry_after}))
            context.set_trailing_metadata([("grpc-status-details-bin", status.SerializeToString())])
        if answer.grpc != "OK":
            context.abort(grpc.StatusCode[answer.grpc], answer.words)
        return reply
