"""What a call must look like. Messages name the field and never quote it."""

import re

from google.protobuf.message import Message

from sealspan import executor_pb2 as pb
from sealspan.action_key import KEY_BYTES
from sealspan.journal.forensic import MAX_COPY_BYTES, MAX_RETENTION
from sealspan_processors.errors import MalformedRequestError
from sealspan_processors.fields import MAX_SAFE_INTEGER

MAX_TEXT_BYTES = 1024 * 1024
WITHDRAWALS = "approval_timeout", "cancelled"

_HEX_16, _HEX_32, _HEX_64 = "[0-9a-f]{16}", "[0-9a-f]{32}", "[0-9a-f]{64}"


def _shapes(**patterns: str) -> dict[str, re.Pattern[str]]:
    return {name: re.compile(pattern) for name, pattern in patterns.items()}


# Fields of a fixed shape. Apart from the last three of an operation, they go into records without redaction.
_BEGIN = _shapes(attempt_id=_HEX_32, refusal="|".join(("", "credential_not_allowed", *WITHDRAWALS)))
_ORIGIN = _shapes(
    trace_id=_HEX_32,
    span_id=_HEX_16,
    parent_span_id=f"|{_HEX_16}",
    plan_trace_id=f"|{_HEX_32}",
    upstream_context_source="|authenticated_mcp_client|unverified_input",
)
_OPERATION = _shapes(
    channel="http|ssh",
    protocol="https?|ssh",
    commitment=_HEX_64,
    body_digest=f"|{_HEX_64}",
    command_digest=f"|{_HEX_64}",
    redirected_from=f"|act_{_HEX_32}",
    # The policy is matched against these, so each has one spelling.
    host=r"[a-z0-9_:%.-]{0,254}[a-z0-9_:-]",
    method="[!-~]{0,64}",
    credential_ref="[ -~]{0,512}",
)
_FORENSIC = _shapes(recipient=_HEX_64, reason=r"(?s)\s*\S.*")
_FINISH = _shapes(
    attempt_id=_HEX_32,
    state="|".join(("completed", "not_sent", "timeout", "interrupted", *WITHDRAWALS)),
    host_key_fingerprint="|SHA256:[A-Za-z0-9+/]{43}",
)


def check_begin(call: pb.BeginRequest) -> None:
    _check_key(call.action_key)
    _check_shapes(call, _BEGIN)
    _check_shapes(call.origin, _ORIGIN)
    _check_shapes(call.operation, _OPERATION)
    _require(0 < call.operation.port < 65536, "port")
    _require(bool(call.operation.method) == (call.operation.channel == "http"), "method")
    _require(call.preview.body_bytes <= MAX_SAFE_INTEGER, "body_bytes")
    copy = call.forensic_copy
    if call.HasField("forensic_copy"):
        _check_shapes(copy, _FORENSIC)
        _require(0 < len(copy.ciphertext) <= MAX_COPY_BYTES, "ciphertext")
        _require(0 < copy.retention_seconds <= MAX_RETENTION.total_seconds(), "retention_seconds")
    _check_size(call.ByteSize() - len(copy.ciphertext))


def check_finish(call: pb.FinishRequest) -> None:
    _check_key(call.action_key)
    _check_shapes(call, _FINISH)
    _require(call.bytes_sent <= MAX_SAFE_INTEGER, "bytes_sent")
    _check_size(call.ByteSize())


def _check_key(key: bytes) -> None:
    _require(len(key) == KEY_BYTES, "action_key")


def _check_size(size: int) -> None:
    if size > MAX_TEXT_BYTES:
        raise MalformedRequestError(f"the URL, headers or command are over the limit of {MAX_TEXT_BYTES >> 20} MiB")


def _check_shapes(message: Message, shapes: dict[str, re.Pattern[str]]) -> None:
    for name, shape in shapes.items():
        _require(bool(shape.fullmatch(getattr(message, name))), name)


def _require(holds: bool, field: str) -> None:
    if not holds:
        raise MalformedRequestError(f"{field} is missing or not valid")
