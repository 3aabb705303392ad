"""Turns an executor's calls into record bodies. Every free text passes the redactor on the way."""

import secrets
import threading
from hashlib import sha256
from typing import Any

import msgspec

from sealspan import executor_pb2 as pb
from sealspan import times
from sealspan.boundary.endpoint import authority
from sealspan.boundary.operation import idempotency_key
from sealspan.config.approvals import ApprovalsConfig
from sealspan.journal.approvals import MAX_ATTEMPTS, Request, Target
from sealspan.journal.record import Draft
from sealspan_processors.fields import MAX_LIST_LENGTH, as_text, as_texts
from sealspan_processors.infer import http_target
from sealspan_processors.redact import Redactor
from sealspan_processors.span import MARKER_PREFIX, JsonObject, marker, present

MAX_SHOWN_CHARACTERS = 16 * 1024
MAX_IMPACT_CHARACTERS = 1024
MAX_ADDRESSES = 200
_REST = "[THE REST IS NOT SHOWN]"

_CONTEXT = ("evidence", "reporter", "trace_id", "span_id", "parent_span_id", "root_run_id", "service")


class Bodies:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._lock = threading.Lock()  # A redactor keeps caches, and is not made for sharing.

    def of_attempt(self, call: pb.BeginRequest, action_id: str, reporter: str, may_vouch: bool) -> JsonObject:
        """What every record of one attempt has in common."""
        origin, operation = call.origin, call.operation
        own_key = operation.idempotency_key == idempotency_key(action_id)
        url = f"{operation.protocol}://{authority(operation.host, operation.port)}/{operation.path.removeprefix('/')}"
        # These are the names that a span would use, so the same rules apply, a user's own included.
        texts, changed = self._redact(
            {
                "service.name": origin.service,
                "root_run_id": origin.root_run_id,
                "actor.identity": origin.process,
                "gen_ai.tool.name": origin.tool_chain[:MAX_LIST_LENGTH],
                "url.full": url if operation.channel == "http" else "",
                "action.host": operation.host,
                "action.host_alias": operation.host_alias,
                "action.method": operation.method,
                "action.credential_ref": operation.credential_ref,
                "action.header_names": operation.header_names[:MAX_LIST_LENGTH],
                "action.idempotency_key": "" if own_key else operation.idempotency_key,
                "action.account": operation.account,
                "action.command_template": operation.command_template,
            }
        )
        action = present(
            action_id=action_id,
            channel=operation.channel,
            protocol=operation.protocol,
            port=operation.port,
            commitment=operation.commitment,
            path_template=as_text(http_target(texts).get("path_template")),
            body_digest=operation.body_digest,
            command_digest=operation.command_digest,
            idempotency_key=operation.idempotency_key if own_key else "",
            redirected_from=operation.redirected_from,
            plan_trace_id=origin.plan_trace_id if origin.plan_trace_id != origin.trace_id else "",
        )
        action |= {name.removeprefix("action."): text for name, text in texts.items() if name.startswith("action.")}
        return present(
            evidence="executor",
            reporter=reporter,
            redaction="redacted" if changed else "clean",
            trace_id=origin.trace_id,
            span_id=origin.span_id,
            parent_span_id=origin.parent_span_id,
            service=texts.get("service.name"),
            root_run_id=texts.get("root_run_id"),
            tool_chain=texts.get("gen_ai.tool.name"),
            upstream_context_source=origin.upstream_context_source,
            vouched=may_vouch,
            actor={"kind": "process", "identity": texts["actor.identity"]} if origin.process else None,
            started_at=times.format_time(times.now()),
            action=action,
        )

    def outcome(self, sent: JsonObject, call: pb.FinishRequest) -> Draft:
        numbers = ("http_status", "exit_status", "bytes_sent")
        outcome = {name: getattr(call, name) for name in numbers if call.HasField(name)}
        outcome |= present(
            state=call.state, error_type=self._redact({"error.type": call.error_type})[0].get("error.type")
        )
        action = sent["action"] | present(host_key_fingerprint=call.host_key_fingerprint)
        ended_at = times.format_time(call.ended_at_unix_nano or times.now())
        return Draft("action", sent | {"action": action, "outcome": outcome, "ended_at": ended_at})

    def request(self, attempt: JsonObject, preview: pb.Preview, earlier: int, config: ApprovalsConfig) -> Request:
        """An approver must see concrete values, so only recognised secrets are masked."""
        now, action = times.now(), attempt["action"]
        source = attempt.get("upstream_context_source", "")
        alias = [f"Host: {action['host_alias']}"] if "host_alias" in action else []  # As an ssh config spells it.
        headers = self._show("\n".join(header.replace("\n", " ") for header in (*alias, *preview.headers)))
        is_cut = preview.body_bytes > len(preview.body.encode())
        return Request(
            **msgspec.structs.asdict(Target.of_action(attempt)),
            channel=action["channel"],
            account=action.get("account", ""),
            operation=self._show(preview.operation),
            headers=tuple(filter(None, headers.split("\n"))),
            body=self._show(preview.body, cut=is_cut, is_of_secrets=_is_of_secrets(attempt)),
            body_bytes=preview.body_bytes,
            impact=self._show(preview.impact, MAX_IMPACT_CHARACTERS),
            attempts=min(max(preview.attempts, 1), MAX_ATTEMPTS),
            earlier_attempts=earlier,
            reporter=attempt["reporter"],
            process=attempt.get("actor", {}).get("identity", ""),
            service=attempt.get("service", ""),
            root_run_id=attempt.get("root_run_id", ""),
            upstream_context_source=source and (source if attempt.get("vouched") else "unverified_input"),
            tool_chain=tuple(attempt.get("tool_chain", ())),
            requested_at=times.format_time(now),
            expires_at=times.format_time(now + config.request_minutes * 60 * 10**9),
            approval_seconds=config.approval_minutes * 60,
            nonce=secrets.token_hex(16),
        )

    def addresses(self, attempt: JsonObject, preview: pb.Preview) -> tuple[str, ...]:
        """For memory alone: an approver must see whom a mail goes to, and the journal must not."""
        with self._lock:
            find = self._redactor.addresses_for_approver
            in_body = find(preview.body, is_of_secrets=_is_of_secrets(attempt))
            found = tuple(dict.fromkeys([*find(preview.operation), *find("\n".join(preview.headers)), *in_body]))
        return (*found[:MAX_ADDRESSES], _REST) if len(found) > MAX_ADDRESSES else found

    def forensic_note(self, copy: pb.ForensicCopy, expires_at: int) -> JsonObject:
        with self._lock:
            reason = as_text(self._redactor.text(copy.reason))
        return {
            "reason": reason,
            "recipient": copy.recipient,
            "expires_at": times.format_time(expires_at * 10**9),
            "sha256": sha256(copy.ciphertext).hexdigest(),
        }

    def _redact(self, attributes: dict[str, Any]) -> tuple[JsonObject, bool]:
        """Redact first and shorten after, or a cut could leave half a secret that no rule knows."""
        given = present(**attributes)
        with self._lock:
            redacted = dict(self._redactor.attributes(list(given.items())))
        kept = {name: redacted.get(name) or marker("dropped") for name in given}
        texts = {name: (as_text if isinstance(given[name], str) else as_texts)(value) for name, value in kept.items()}
        return texts, kept != given

    def _show(
        self, text: str, limit: int = MAX_SHOWN_CHARACTERS, *, cut: bool = False, is_of_secrets: bool = False
    ) -> str:
        with self._lock:
            masked = self._redactor.for_approver(text, is_of_secrets=is_of_secrets)
        return f"{masked[:limit]} {_REST}" if cut or len(masked) > limit else masked


def _is_of_secrets(attempt: JsonObject) -> bool:
    return not {"secret", "secrets"}.isdisjoint(attempt["action"].get("path_template", "").split("/"))


def in_state(attempt: JsonObject, state: str, action_fields: JsonObject, reason: str = "") -> Draft:
    action = attempt["action"] | present(**action_fields)
    return Draft("action", attempt | {"action": action, "outcome": present(state=state, reason=reason)})


def request_draft(attempt: JsonObject, shown: Request) -> Draft:
    body = {name: attempt[name] for name in _CONTEXT if name in attempt}
    body["redaction"] = "redacted" if MARKER_PREFIX.encode() in shown.encode() else "clean"
    body |= {"action": {"action_id": shown.action_id}, "request": msgspec.to_builtins(shown)}
    return Draft("approval_request", body)
