"""Why some actions happened, as plain data. Every text in it is a sender's: escape it wherever it is shown."""

from datetime import datetime

import msgspec

from sealspan.lake.graph.subjects import Subject


class Step(msgspec.Struct, kw_only=True):
    """A plan, a refusal, or an attempt with its outcome. Only an attempt has a number."""

    attempt: int | None
    state: str
    reason: str | None
    started_at: datetime | None
    ended_at: datetime | None
    method: str | None
    host: str | None
    port: int | None
    credential_ref: str | None
    http_status: int | None
    exit_status: int | None
    bytes_sent: int | None
    error_type: str | None
    idempotency_key: str | None
    approval_seq: int | None
    trace_id: str
    span_id: str
    records: list[int]
    shard: str | None


class Approval(msgspec.Struct, kw_only=True):
    decision: str | None
    approver: str | None
    evidence: str
    """`signed` by an approver's key, or `declared`: only the reporter's word."""
    reporter: str | None
    host: str | None
    port: int | None
    credential_ref: str | None
    decided_at: datetime | None
    seq: int
    shard: str | None


class Action(msgspec.Struct, kw_only=True):
    """A row of the view `actions`, with its steps and the decisions on it."""

    action_id: str
    owner: str
    evidence: str
    class_: str = msgspec.field(name="class")
    classed_because: str
    reporter: str
    service: str | None
    actor: str | None
    root_run_id: str
    run_trust: str
    tool_chain: list[str]
    path_end: str
    trace_id: str
    span_id: str
    asked_tool: str | None = None
    asked_arguments: str | None = None
    """Those of the nearest tool above that recorded any."""
    target: str
    channel: str | None
    protocol: str | None
    method: str | None
    host: str | None
    port: int | None
    path_template: str | None
    account: str | None
    command_template: str | None
    credential_ref: str | None
    redirected_from: str | None
    state: str
    http_status: int | None
    exit_status: int | None
    refusal: str | None
    wrapper: str | None
    wrapper_status: str | None
    approval_required: bool
    approvals: list[Approval] = []
    steps: list[Step] = []
    records: list[int]


class Node(msgspec.Struct, kw_only=True):
    """A span on the way from a run to an action, with the edge from the node above it."""

    depth: int = 0
    trace_id: str
    span_id: str
    missing: bool = False
    """Other spans name it, but it is not in the store."""
    name: str | None = None
    service: str | None = None
    reporter: str | None = None
    tool: str | None = None
    arguments: str | None = None
    failed: bool | None = None
    conflicting: bool = False
    started_at: datetime | None = None
    root_run_id: str | None = None
    handed_by: str | None = None
    cause_trace_id: str | None = None
    cause_span_id: str | None = None
    """Set on a node of depth 0 only where a cycle was cut."""
    relation: str | None = None
    edge_type: str | None = None
    trust: str | None = None
    request_class: str | None = None
    classed_because: str | None = None
    actions: list[int] = []
    """The places in `Explanation.actions` of those that are shown at this node."""


class Finding(msgspec.Struct, kw_only=True):
    kind: str
    severity: str
    action_id: str | None
    owner: str | None
    trace_id: str
    span_id: str
    detail: str
    occurrences: int


class Explanation(msgspec.Struct, kw_only=True):
    subject: Subject | None
    nodes: list[Node]
    """The trees, depth first: a node hangs under the last one before it that is one level up."""
    actions: list[Action]
    findings: list[Finding]
