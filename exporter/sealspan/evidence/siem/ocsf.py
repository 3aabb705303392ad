"""A record as an OCSF API Activity event. The whole body goes along under `unmapped`."""

import ipaddress
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Any

from sealspan.journal.record import ERASABLE_KINDS, Record

OCSF_VERSION = "1.8.0"
_CATEGORY, _CLASS = 6, 6003
_CREATE, _READ, _UPDATE, _DELETE, _OTHER = (1, "Create"), (2, "Read"), (3, "Update"), (4, "Delete"), (99, "Other")
_ACTIVITY_OF_METHOD = {
    **dict.fromkeys(("GET", "HEAD", "OPTIONS"), _READ),
    **dict.fromkeys(("PUT", "PATCH"), _UPDATE),
    **dict.fromkeys(("CONNECT", "TRACE"), _OTHER),
    "POST": _CREATE,
    "DELETE": _DELETE,
}
_UNKNOWN, _SUCCESS, _FAILURE = (0, "Unknown"), (1, "Success"), (2, "Failure")
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)

Event = dict[str, Any]


def api_activity(origin: str, record: Record) -> Event:
    whole = record.body
    body = (whole if record.kind in ERASABLE_KINDS else None) or {}
    action, approval, outcome = (body.get(group, {}) for group in ("action", "approval", "outcome"))
    target, is_action = approval | action, record.kind == "action" and bool(body)
    method = action.get("method", "").upper() if is_action and action.get("channel", "http") == "http" else ""
    activity_id, activity_name = _ACTIVITY_OF_METHOD.get(method, _OTHER)
    status_id, status = _status(outcome) if record.kind == "action" else _SUCCESS
    service = body.get("service") or body.get("reporter") or "sealspan"
    user = approval.get("approver") or body.get("actor", {}).get("identity")
    return _present(
        category_uid=_CATEGORY,
        category_name="Application Activity",
        class_uid=_CLASS,
        class_name="API Activity",
        activity_id=activity_id,
        activity_name=activity_name,
        type_uid=_CLASS * 100 + activity_id,
        severity_id=1,
        severity="Informational",
        time=_millis(record.received_at),
        start_time=_millis(body.get("started_at")),
        end_time=_millis(body.get("ended_at")),
        status_id=status_id,
        status=status,
        status_detail=outcome.get("state") or approval.get("decision") or (None if whole else "erased"),
        metadata=_present(
            version=OCSF_VERSION,
            product={"name": "sealspan", "vendor_name": "sealspan"},
            profiles=["trace"],
            log_name=origin,
            sequence=record.seq,
            uid=record.hash,
            event_code=record.kind,
            correlation_uid=body.get("root_run_id") or body.get("trace_id"),
        ),
        actor=_present(app_name=service, user=_present(name=user)),
        api=_present(
            operation=_operation(action) if is_action else f"sealspan {record.kind}",
            request=_present(uid=target.get("action_id")),
        ),
        src_endpoint={"svc_name": service, "name": body.get("reporter") or origin},
        dst_endpoint=_address(host) | _present(port=_port(target)) if (host := target.get("host")) else None,
        http_request=_present(http_method=method if method in _ACTIVITY_OF_METHOD else None),
        http_response=_present(code=outcome.get("http_status")),
        resources=[{"type": "credential", "name": ref}] if (ref := target.get("credential_ref")) else None,
        trace=_present(uid=body.get("trace_id")),
        unmapped=whole,
    )


def _status(outcome: Event) -> tuple[int, str]:
    """After a timeout the remote side may have acted, so that is not a failure."""
    if outcome.get("state") == "completed":
        return _FAILURE if outcome.get("http_status", 0) >= 400 or outcome.get("exit_status") else _SUCCESS
    return _FAILURE if outcome.get("state") in ("refused", "not_sent") else _UNKNOWN


def _operation(action: Event) -> str:
    words = [action[name] for name in ("method", "path_template", "command_template") if name in action]
    return " ".join(words) or str(action.get("channel", "unknown"))


@lru_cache(maxsize=1024)
def _address(host: str) -> Event:
    try:
        return {"ip": str(ipaddress.ip_address(host.strip("[]"))), "name": host}
    except ValueError:
        return {"hostname": host}


def _port(target: Event) -> int | None:
    return port if 0 <= (port := target.get("port", -1)) < 1 << 16 else None


def _millis(time: str | None) -> int | None:
    return (datetime.fromisoformat(time) - _EPOCH) // timedelta(milliseconds=1) if time else None


def _present(**fields: Any) -> Event:
    return {name: value for name, value in fields.items() if value is not None and value != {}}
