"""Decides which spans are evidence, and builds their journal bodies from redacted values."""

from collections.abc import Callable
from typing import Any

from sealspan_processors.canonical import canonical_from_fields
from sealspan_processors.fields import MAX_FIELD_LENGTH, as_integer, as_text, as_texts, host_and_port
from sealspan_processors.infer import InferenceRules, http_target, infer
from sealspan_processors.span import KIND_CLIENT, KIND_PRODUCER, JsonObject, Span
from sealspan_processors.states import STATES
from sealspan_processors.timestamps import format_time

_OUTBOUND_KINDS = (KIND_CLIENT, KIND_PRODUCER)

Evidence = tuple[int, str, bytes]
"""A span's position, and the kind and canonical body of a record that it gives rise to."""

_Fields = dict[str, tuple[str, str, Callable[[Any], Any]]]


def _fields(convert: Callable[[Any], Any], *keys: str) -> _Fields:
    """Map flat attribute names to the group and the name that they have in a body."""
    return {key: (key.rpartition(".")[0], key.rpartition(".")[2], convert) for key in keys}


# Only listed attributes reach the journal, so a span cannot set its own evidence or reporter.
_CLAIMS = _fields(as_text, "event_id", "root_run_id", "upstream_context_source", "actor.kind", "actor.identity")
_ACTION = (
    _CLAIMS
    | _fields(as_text, "action.action_id", "action.attempt_id", "action.channel", "action.host", "action.protocol")
    | _fields(as_text, "action.credential_ref", "action.method", "action.path_template", "action.body_digest")
    | _fields(as_text, "action.idempotency_key", "action.account", "action.command_template", "action.command_digest")
    | _fields(as_text, "action.host_key_fingerprint", "outcome.state")
    | _fields(as_integer, "action.attempt", "action.port")
    | _fields(as_integer, "outcome.http_status", "outcome.exit_status", "outcome.bytes_sent")
    | _fields(as_texts, "action.header_names")
)
_APPROVAL = (
    _CLAIMS
    | _fields(as_text, "approval.action_id", "approval.decision", "approval.approver")
    | _fields(as_text, "approval.host", "approval.credential_ref")
    | _fields(as_integer, "approval.port")
)


def classify(spans: list[Span], attributes: list[JsonObject], rules: InferenceRules) -> list[Evidence]:
    """Most spans give no record, and none more than an approval and an action."""
    found: list[Evidence] = []
    for index, of_span in enumerate(attributes):
        if "approval.decision" in of_span or "approval.action_id" in of_span:
            found.append((index, "approval", canonical_from_fields(_approval(spans[index], of_span))))
        if of_span.get("edge_type") == "external_action":
            found.append((index, "action", canonical_from_fields(_declared(spans[index], of_span))))
        elif spans[index].kind in _OUTBOUND_KINDS and (inferred := infer(spans[index], of_span, rules)):
            found.append((index, "action", canonical_from_fields(_inferred(spans[index], of_span, *inferred))))
    return found


def _inferred(span: Span, attributes: JsonObject, action: JsonObject, outcome: JsonObject) -> JsonObject:
    if credential := as_text(attributes.get("action.credential_ref")):
        action["credential_ref"] = credential
    return _body("inferred", span, attributes, _CLAIMS) | {"action": action, "outcome": outcome}


def _declared(span: Span, attributes: JsonObject) -> JsonObject:
    body = _body("declared", span, attributes, _ACTION)
    action, outcome = body.setdefault("action", {}), body.setdefault("outcome", {})
    if "host" not in action:
        action = body["action"] = http_target(attributes) | action
    else:
        _respell_host(action)
    if "state" in outcome and outcome["state"] not in STATES:
        outcome["reported_state"] = outcome.pop("state")
    if not ("action_id" in action and "host" in action and "state" in outcome):
        _note_missing(body, "action.action_id", "action.host", "outcome.state")
    return body


def _approval(span: Span, attributes: JsonObject) -> JsonObject:
    body = _body("declared", span, attributes, _APPROVAL)
    approval = body.setdefault("approval", {})
    if "action_id" not in approval and (action_id := as_text(attributes.get("action.action_id"))):
        approval["action_id"] = action_id
    if "host" in approval:
        _respell_host(approval)
    _note_missing(body, "approval.action_id", "approval.decision")
    return body


def _respell_host(target: JsonObject) -> None:
    if (host := target["host"]).endswith(".") or ":" in host:
        target["host"], port = host_and_port(host)
        if port:
            target.setdefault("port", port)


def _note_missing(body: JsonObject, *keys: str) -> None:
    if missing := [key for key in keys if key.partition(".")[2] not in body[key.partition(".")[0]]]:
        body.setdefault("incomplete", {})["missing"] = missing


def _body(evidence: str, span: Span, attributes: JsonObject, fields: _Fields) -> JsonObject:
    body: JsonObject = {
        "evidence": evidence,
        "reporter": span.reporter,
        "redaction": span.redaction,
        "trace_id": span.trace_id,
        "span_id": span.span_id,
    }
    if span.vouched:
        body["vouched"] = True
    if span.parent_span_id:
        body["parent_span_id"] = span.parent_span_id
    if span.service:
        body["service"] = span.service[:MAX_FIELD_LENGTH]
    if span.start_time_unix_nano:
        body["started_at"] = format_time(span.start_time_unix_nano)
    if span.end_time_unix_nano:
        body["ended_at"] = format_time(span.end_time_unix_nano)
    if span.dropped_attributes:
        body["incomplete"] = {"dropped_attributes": span.dropped_attributes}
    for key, value in attributes.items():
        if not (field := fields.get(key)):
            continue
        group, name, convert = field
        is_plain_text = convert is as_text and type(value) is str and 0 < len(value) <= MAX_FIELD_LENGTH
        if not is_plain_text and (value := convert(value)) is None:
            continue
        if not group:
            body[name] = value
        elif group in body:
            body[group][name] = value
        else:
            body[group] = {name: value}
    return body
