"""The executor's service as a gRPC handler: who may call what, and how errors look."""

import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import grpc
from google.protobuf.message import DecodeError, Message

from sealspan import executor_pb2 as pb
from sealspan.config import Config
from sealspan.config.access import Right
from sealspan.receiver.access import Access, Caller
from sealspan.receiver.executor.bodies import Bodies
from sealspan.receiver.executor.books import Books
from sealspan.receiver.executor.decisions import Decisions, policy_of
from sealspan.receiver.executor.gate import Gate
from sealspan.receiver.replies import refusal_for
from sealspan.receiver.store import Store
from sealspan_processors.errors import MalformedRequestError

UPLOAD_SECONDS = 10


class _Method(NamedTuple):
    right: Right
    request_type: type[Message]
    answer: Callable[[Any, Caller], Message]


def executor_handler(store: Store, config: Config, access: Access) -> grpc.GenericRpcHandler:
    """Reads the open approvals back from the journal, and journals the policy if it has changed."""
    books = Books(store, config.approvals, policy_of(config.approvals))
    gate = Gate(books, Bodies(store.new_redactor()), config, store.layout.forensic)
    decisions = Decisions(books)
    methods = {
        "Begin": _Method("execute", pb.BeginRequest, gate.begin),
        "Finish": _Method("execute", pb.FinishRequest, gate.finish),
        "ListRequests": _Method("read", pb.ListRequestsRequest, decisions.list_requests),
        "Decide": _Method("approve", pb.DecideRequest, decisions.decide),
    }
    return _Handler(access, methods)


class _Handler(grpc.GenericRpcHandler):
    def __init__(self, access: Access, methods: dict[str, _Method]) -> None:
        self._access = access
        self._uploads: dict[grpc.ServicerContext, float] = {}
        service = pb.DESCRIPTOR.services_by_name["Executor"].full_name
        # Declared as streams, which is the same on the wire, so that a caller is checked before its body is read.
        self._handlers: dict[str, grpc.RpcMethodHandler[bytes, bytes]] = {
            f"/{service}/{name}": grpc.stream_unary_rpc_method_handler(partial(self._serve, method))
            for name, method in methods.items()
        }

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> grpc.RpcMethodHandler[Any, Any] | None:
        # This runs for each new call, outside the worker threads that stalled uploads would use up.
        for context, began in list(self._uploads.items()):
            if time.monotonic() - began > UPLOAD_SECONDS:
                context.cancel()
        return self._handlers.get(handler_call_details.method)

    def _serve(self, method: _Method, messages: Iterator[bytes], context: grpc.ServicerContext) -> bytes:
        try:
            caller = self._access.authenticate_grpc(context)
            caller.require(method.right)
            return method.answer(self._read(method, messages, context), caller).SerializeToString()
        except grpc.RpcError:
            raise  # The call is already over.
        except Exception as error:
            refusal = refusal_for(error)
            context.abort(refusal.grpc, refusal.message)

    def _read(self, method: _Method, messages: Iterator[bytes], context: grpc.ServicerContext) -> Message:
        self._uploads[context] = time.monotonic()
        try:
            return method.request_type.FromString(next(messages))
        except StopIteration, DecodeError:
            raise MalformedRequestError(f"the call did not carry a {method.request_type.__name__}") from None
        finally:
            del self._uploads[context]
