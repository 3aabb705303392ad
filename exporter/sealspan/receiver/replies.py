"""What each outcome looks like on the wire. Senders retry only some codes, so the choice is made here alone."""

import logging
import traceback
from http import HTTPStatus
from typing import NamedTuple

from grpc import StatusCode
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceResponse

from sealspan.errors import SealspanError, UnavailableError
from sealspan.receiver import metrics
from sealspan.receiver.access import ForbiddenError, UnauthenticatedError
from sealspan.receiver.ingest import WHY_REJECTED, OverloadedError, Receipt
from sealspan_processors.errors import MalformedRequestError, RequestTooLargeError

log = logging.getLogger(__name__)

RETRY_AFTER_SECONDS = 1
ONLY_TRACES = "sealspan accepts only traces: send metrics and logs elsewhere"


class UnsupportedTypeError(SealspanError):
    pass


class NotServedError(SealspanError):
    pass


class WrongMethodError(SealspanError):
    pass


class CutOffError(SealspanError):
    """grpcio does not say whether such a call was cancelled or too large, and has usually answered it already."""


class Refusal(NamedTuple):
    reason: str
    http: HTTPStatus
    grpc: StatusCode
    message: str = ""

    @property
    def retryable(self) -> bool:
        return self.grpc is StatusCode.UNAVAILABLE


_REFUSALS: dict[type[Exception], Refusal] = {
    MalformedRequestError: Refusal("malformed", HTTPStatus.BAD_REQUEST, StatusCode.INVALID_ARGUMENT),
    RequestTooLargeError: Refusal("too_large", HTTPStatus.REQUEST_ENTITY_TOO_LARGE, StatusCode.RESOURCE_EXHAUSTED),
    CutOffError: Refusal("cut_off", HTTPStatus.BAD_REQUEST, StatusCode.INVALID_ARGUMENT),
    UnsupportedTypeError: Refusal("unsupported_type", HTTPStatus.UNSUPPORTED_MEDIA_TYPE, StatusCode.INVALID_ARGUMENT),
    NotServedError: Refusal("not_served", HTTPStatus.NOT_FOUND, StatusCode.UNIMPLEMENTED),
    WrongMethodError: Refusal("not_served", HTTPStatus.METHOD_NOT_ALLOWED, StatusCode.UNIMPLEMENTED),
    UnauthenticatedError: Refusal("unauthenticated", HTTPStatus.UNAUTHORIZED, StatusCode.UNAUTHENTICATED),
    ForbiddenError: Refusal("forbidden", HTTPStatus.FORBIDDEN, StatusCode.PERMISSION_DENIED),
    OverloadedError: Refusal("overloaded", HTTPStatus.SERVICE_UNAVAILABLE, StatusCode.UNAVAILABLE),
    UnavailableError: Refusal("unavailable", HTTPStatus.SERVICE_UNAVAILABLE, StatusCode.UNAVAILABLE),
}
# A 500 would make the sender drop its batch over a fault of ours.
_INTERNAL = Refusal("internal", HTTPStatus.SERVICE_UNAVAILABLE, StatusCode.UNAVAILABLE, "internal error: see the log")


def refusal_for(error: Exception) -> Refusal:
    if refusal := _REFUSALS.get(type(error)):
        refusal = refusal._replace(message=str(error))
    else:
        # The error's message is left out, as it could quote the request.
        log.error("unexpected %s at\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        refusal = _INTERNAL
    metrics.REFUSED.labels(refusal.reason).inc()
    return refusal


def acknowledgement(receipt: Receipt) -> ExportTraceServiceResponse:
    response = ExportTraceServiceResponse()
    if receipt.rejected:
        response.partial_success.rejected_spans = receipt.rejected
        response.partial_success.error_message = WHY_REJECTED
    return response
