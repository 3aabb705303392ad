from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class BeginRequest(_message.Message):
    __slots__ = ("action_key", "attempt_id", "earlier_attempts", "origin", "operation", "preview", "forensic_copy", "refusal")
    ACTION_KEY_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_ID_FIELD_NUMBER: _ClassVar[int]
    EARLIER_ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    ORIGIN_FIELD_NUMBER: _ClassVar[int]
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    PREVIEW_FIELD_NUMBER: _ClassVar[int]
    FORENSIC_COPY_FIELD_NUMBER: _ClassVar[int]
    REFUSAL_FIELD_NUMBER: _ClassVar[int]
    action_key: bytes
    attempt_id: str
    earlier_attempts: int
    origin: Origin
    operation: Operation
    preview: Preview
    forensic_copy: ForensicCopy
    refusal: str
    def __init__(self, action_key: _Optional[bytes] = ..., attempt_id: _Optional[str] = ..., earlier_attempts: _Optional[int] = ..., origin: _Optional[_Union[Origin, _Mapping]] = ..., operation: _Optional[_Union[Operation, _Mapping]] = ..., preview: _Optional[_Union[Preview, _Mapping]] = ..., forensic_copy: _Optional[_Union[ForensicCopy, _Mapping]] = ..., refusal: _Optional[str] = ...) -> None: ...

class Origin(_message.Message):
    __slots__ = ("trace_id", "span_id", "parent_span_id", "plan_trace_id", "root_run_id", "upstream_context_source", "tool_chain", "service", "process")
    TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    PARENT_SPAN_ID_FIELD_NUMBER: _ClassVar[int]
    PLAN_TRACE_ID_FIELD_NUMBER: _ClassVar[int]
    ROOT_RUN_ID_FIELD_NUMBER: _ClassVar[int]
    UPSTREAM_CONTEXT_SOURCE_FIELD_NUMBER: _ClassVar[int]
    TOOL_CHAIN_FIELD_NUMBER: _ClassVar[int]
    SERVICE_FIELD_NUMBER: _ClassVar[int]
    PROCESS_FIELD_NUMBER: _ClassVar[int]
    trace_id: str
    span_id: str
    parent_span_id: str
    plan_trace_id: str
    root_run_id: str
    upstream_context_source: str
    tool_chain: _containers.RepeatedScalarFieldContainer[str]
    service: str
    process: str
    def __init__(self, trace_id: _Optional[str] = ..., span_id: _Optional[str] = ..., parent_span_id: _Optional[str] = ..., plan_trace_id: _Optional[str] = ..., root_run_id: _Optional[str] = ..., upstream_context_source: _Optional[str] = ..., tool_chain: _Optional[_Iterable[str]] = ..., service: _Optional[str] = ..., process: _Optional[str] = ...) -> None: ...

class Operation(_message.Message):
    __slots__ = ("channel", "protocol", "host", "port", "credential_ref", "commitment", "method", "path", "header_names", "body_digest", "idempotency_key", "redirected_from", "account", "command_template", "command_digest", "host_alias")
    CHANNEL_FIELD_NUMBER: _ClassVar[int]
    PROTOCOL_FIELD_NUMBER: _ClassVar[int]
    HOST_FIELD_NUMBER: _ClassVar[int]
    PORT_FIELD_NUMBER: _ClassVar[int]
    CREDENTIAL_REF_FIELD_NUMBER: _ClassVar[int]
    COMMITMENT_FIELD_NUMBER: _ClassVar[int]
    METHOD_FIELD_NUMBER: _ClassVar[int]
    PATH_FIELD_NUMBER: _ClassVar[int]
    HEADER_NAMES_FIELD_NUMBER: _ClassVar[int]
    BODY_DIGEST_FIELD_NUMBER: _ClassVar[int]
    IDEMPOTENCY_KEY_FIELD_NUMBER: _ClassVar[int]
    REDIRECTED_FROM_FIELD_NUMBER: _ClassVar[int]
    ACCOUNT_FIELD_NUMBER: _ClassVar[int]
    COMMAND_TEMPLATE_FIELD_NUMBER: _ClassVar[int]
    COMMAND_DIGEST_FIELD_NUMBER: _ClassVar[int]
    HOST_ALIAS_FIELD_NUMBER: _ClassVar[int]
    channel: str
    protocol: str
    host: str
    port: int
    credential_ref: str
    commitment: str
    method: str
    path: str
    header_names: _containers.RepeatedScalarFieldContainer[str]
    body_digest: str
    idempotency_key: str
    redirected_from: str
    account: str
    command_template: str
    command_digest: str
    host_alias: str
    def __init__(self, channel: _Optional[str] = ..., protocol: _Optional[str] = ..., host: _Optional[str] = ..., port: _Optional[int] = ..., credential_ref: _Optional[str] = ..., commitment: _Optional[str] = ..., method: _Optional[str] = ..., path: _Optional[str] = ..., header_names: _Optional[_Iterable[str]] = ..., body_digest: _Optional[str] = ..., idempotency_key: _Optional[str] = ..., redirected_from: _Optional[str] = ..., account: _Optional[str] = ..., command_template: _Optional[str] = ..., command_digest: _Optional[str] = ..., host_alias: _Optional[str] = ...) -> None: ...

class Preview(_message.Message):
    __slots__ = ("operation", "headers", "body", "body_bytes", "impact", "attempts")
    OPERATION_FIELD_NUMBER: _ClassVar[int]
    HEADERS_FIELD_NUMBER: _ClassVar[int]
    BODY_FIELD_NUMBER: _ClassVar[int]
    BODY_BYTES_FIELD_NUMBER: _ClassVar[int]
    IMPACT_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_FIELD_NUMBER: _ClassVar[int]
    operation: str
    headers: _containers.RepeatedScalarFieldContainer[str]
    body: str
    body_bytes: int
    impact: str
    attempts: int
    def __init__(self, operation: _Optional[str] = ..., headers: _Optional[_Iterable[str]] = ..., body: _Optional[str] = ..., body_bytes: _Optional[int] = ..., impact: _Optional[str] = ..., attempts: _Optional[int] = ...) -> None: ...

class ForensicCopy(_message.Message):
    __slots__ = ("ciphertext", "recipient", "reason", "retention_seconds")
    CIPHERTEXT_FIELD_NUMBER: _ClassVar[int]
    RECIPIENT_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    RETENTION_SECONDS_FIELD_NUMBER: _ClassVar[int]
    ciphertext: bytes
    recipient: str
    reason: str
    retention_seconds: int
    def __init__(self, ciphertext: _Optional[bytes] = ..., recipient: _Optional[str] = ..., reason: _Optional[str] = ..., retention_seconds: _Optional[int] = ...) -> None: ...

class BeginReply(_message.Message):
    __slots__ = ("verdict", "attempt", "sent_seq", "request_id", "reason", "forensic_copy_stored")
    class Verdict(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
        __slots__ = ()
        VERDICT_UNSPECIFIED: _ClassVar[BeginReply.Verdict]
        SEND: _ClassVar[BeginReply.Verdict]
        SHOW_OPERATION: _ClassVar[BeginReply.Verdict]
        PENDING: _ClassVar[BeginReply.Verdict]
        REFUSED: _ClassVar[BeginReply.Verdict]
    VERDICT_UNSPECIFIED: BeginReply.Verdict
    SEND: BeginReply.Verdict
    SHOW_OPERATION: BeginReply.Verdict
    PENDING: BeginReply.Verdict
    REFUSED: BeginReply.Verdict
    VERDICT_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_FIELD_NUMBER: _ClassVar[int]
    SENT_SEQ_FIELD_NUMBER: _ClassVar[int]
    REQUEST_ID_FIELD_NUMBER: _ClassVar[int]
    REASON_FIELD_NUMBER: _ClassVar[int]
    FORENSIC_COPY_STORED_FIELD_NUMBER: _ClassVar[int]
    verdict: BeginReply.Verdict
    attempt: int
    sent_seq: int
    request_id: str
    reason: str
    forensic_copy_stored: bool
    def __init__(self, verdict: _Optional[_Union[BeginReply.Verdict, str]] = ..., attempt: _Optional[int] = ..., sent_seq: _Optional[int] = ..., request_id: _Optional[str] = ..., reason: _Optional[str] = ..., forensic_copy_stored: _Optional[bool] = ...) -> None: ...

class FinishRequest(_message.Message):
    __slots__ = ("action_key", "attempt_id", "sent_seq", "state", "http_status", "exit_status", "bytes_sent", "error_type", "host_key_fingerprint", "ended_at_unix_nano")
    ACTION_KEY_FIELD_NUMBER: _ClassVar[int]
    ATTEMPT_ID_FIELD_NUMBER: _ClassVar[int]
    SENT_SEQ_FIELD_NUMBER: _ClassVar[int]
    STATE_FIELD_NUMBER: _ClassVar[int]
    HTTP_STATUS_FIELD_NUMBER: _ClassVar[int]
    EXIT_STATUS_FIELD_NUMBER: _ClassVar[int]
    BYTES_SENT_FIELD_NUMBER: _ClassVar[int]
    ERROR_TYPE_FIELD_NUMBER: _ClassVar[int]
    HOST_KEY_FINGERPRINT_FIELD_NUMBER: _ClassVar[int]
    ENDED_AT_UNIX_NANO_FIELD_NUMBER: _ClassVar[int]
    action_key: bytes
    attempt_id: str
    sent_seq: int
    state: str
    http_status: int
    exit_status: int
    bytes_sent: int
    error_type: str
    host_key_fingerprint: str
    ended_at_unix_nano: int
    def __init__(self, action_key: _Optional[bytes] = ..., attempt_id: _Optional[str] = ..., sent_seq: _Optional[int] = ..., state: _Optional[str] = ..., http_status: _Optional[int] = ..., exit_status: _Optional[int] = ..., bytes_sent: _Optional[int] = ..., error_type: _Optional[str] = ..., host_key_fingerprint: _Optional[str] = ..., ended_at_unix_nano: _Optional[int] = ...) -> None: ...

class FinishReply(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListRequestsRequest(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class ListRequestsReply(_message.Message):
    __slots__ = ("requests",)
    REQUESTS_FIELD_NUMBER: _ClassVar[int]
    requests: _containers.RepeatedCompositeFieldContainer[ApprovalRequest]
    def __init__(self, requests: _Optional[_Iterable[_Union[ApprovalRequest, _Mapping]]] = ...) -> None: ...

class ApprovalRequest(_message.Message):
    __slots__ = ("shown", "status", "approver", "attempts_used", "addresses")
    SHOWN_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    APPROVER_FIELD_NUMBER: _ClassVar[int]
    ATTEMPTS_USED_FIELD_NUMBER: _ClassVar[int]
    ADDRESSES_FIELD_NUMBER: _ClassVar[int]
    shown: bytes
    status: str
    approver: str
    attempts_used: int
    addresses: _containers.RepeatedScalarFieldContainer[str]
    def __init__(self, shown: _Optional[bytes] = ..., status: _Optional[str] = ..., approver: _Optional[str] = ..., attempts_used: _Optional[int] = ..., addresses: _Optional[_Iterable[str]] = ...) -> None: ...

class DecideRequest(_message.Message):
    __slots__ = ("note",)
    NOTE_FIELD_NUMBER: _ClassVar[int]
    note: str
    def __init__(self, note: _Optional[str] = ...) -> None: ...

class DecideReply(_message.Message):
    __slots__ = ("seq",)
    SEQ_FIELD_NUMBER: _ClassVar[int]
    seq: int
    def __init__(self, seq: _Optional[int] = ...) -> None: ...
