"""Reads an external action out of a stock client span, in old or new semantic conventions."""

import re
from fnmatch import fnmatchcase
from hashlib import sha256
from typing import Literal

import msgspec
import orjson

from sealspan_processors.fields import HostPattern, as_integer, as_text, host_and_port
from sealspan_processors.span import (
    KIND_CLIENT,
    KIND_PRODUCER,
    MARKER_PREFIX,
    STATUS_ERROR,
    JsonObject,
    Span,
    marker,
    present,
)

Channel = Literal["http", "database", "messaging", "rpc"]

# urlsplit refuses the brackets of a redaction marker, so the parts are matched here.
_URL = re.compile(
    r"(?:(?P<scheme>[A-Za-z][\w+.-]*)://(?:[^/?#]*@)?(?P<host>\[[^\]/]*\]|[^/?#:]*)(?::(?P<port>\d{0,5}))?)?"
    r"(?P<path>[^?#]*)"
)
_MARKER = re.compile(re.escape(MARKER_PREFIX) + r"[^\]]{0,200}\]")
_DEFAULT_PORTS = {"http": 80, "ws": 80, "https": 443, "wss": 443}
_NEVER_LEFT = re.compile(
    r"(?i)\b(?:connect(?:error|timeout\w*|exception)|clientconnector\w*error|httpconnecttimeoutexception|pooltimeout"
    r"|connection ?refused\w*|econnrefused|enotfound|eai_again|und_err_connect_timeout|newconnectionerror"
    r"|nameresolutionerror|unknownhostexception|no such host|name or service not known|certificate_verify_failed"
    r"|endpointconnectionerror|paramvalidationerror|nocredentialserror|illegal header (?:name|value))\b"
)
# Only a server gives these codes. A client makes up the others too, such as when the connection breaks.
_GRPC_ANSWERS = {
    spelling: name
    for code, name in {
        3: "INVALID_ARGUMENT", 5: "NOT_FOUND", 6: "ALREADY_EXISTS", 7: "PERMISSION_DENIED", 9: "FAILED_PRECONDITION",
        10: "ABORTED", 11: "OUT_OF_RANGE", 15: "DATA_LOSS",
    }.items()
    for spelling in (str(code), name)
}  # fmt: skip
_TIMED_OUT = re.compile(r"(?i)time(?:d ?)?out|deadline")
_NAMED_PEER = re.compile(r"(?:host='|connect to host )([^\s':]{1,255})(?:', port=|:)(\d{1,5})")


class InferenceRules(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The `[inference]` section: which stock spans are journaled as actions."""

    enabled: bool = True
    channels: frozenset[Channel] = frozenset({"http"})
    hosts: tuple[HostPattern, ...] = ()
    exclude_hosts: tuple[HostPattern, ...] = ()

    def covers(self, host: str) -> bool:
        def among(patterns: tuple[str, ...]) -> bool:
            return any(fnmatchcase(host, pattern.lower()) for pattern in patterns)

        return not (self.exclude_hosts and among(self.exclude_hosts)) and (not self.hosts or among(self.hosts))


def infer(span: Span, attributes: JsonObject, rules: InferenceRules) -> tuple[JsonObject, JsonObject] | None:
    """Return the action and the outcome that a stock span shows, if the rules cover it."""
    if not rules.enabled or not (channel := _channel(span, attributes, rules.channels)):
        return None
    action = http_target(attributes) if channel == "http" else _other_target(channel, attributes)
    if not rules.covers(action.get("host", "")):
        return None
    identity = sha256(f"{span.trace_id}{span.span_id}".encode()).hexdigest()[:20]
    action |= {"action_id": f"inf_{identity}", "attempt": 1, "channel": channel}
    return action, _outcome(span, attributes, action)


def http_target(attributes: JsonObject) -> JsonObject:
    """Where a request went. The URL comes first: it is the only source that every library fills."""
    url = _URL.match(_first(attributes, "url.full", "http.url") or "")
    assert url  # Every part of the pattern is optional.
    scheme = (url["scheme"] or _first(attributes, "url.scheme", "http.scheme") or "").lower()
    host, port = (host_and_port(url["host"])[0], as_integer(url["port"])) if url["host"] else _peer(attributes)
    path = (
        _first(attributes, "url.template")
        or url["path"]
        or (_first(attributes, "url.path", "http.target") or "").partition("?")[0]
        or (url["host"] and "/")
    )
    return present(
        method=_first(attributes, "http.request.method_original", "http.request.method", "http.method"),
        protocol=scheme,
        host=host,
        port=port or _DEFAULT_PORTS.get(scheme),
        path_template=path and _MARKER.sub("{id}", path),
    )


def _channel(span: Span, attributes: JsonObject, wanted: frozenset[Channel]) -> Channel | None:
    """The first wanted one that the span fits: a call to a cloud's queue or database is an RPC too."""
    is_client = span.kind == KIND_CLIENT
    if "http" in wanted and is_client and ("http.request.method" in attributes or "http.method" in attributes):
        return "http"
    if "messaging" in wanted and "messaging.system" in attributes:
        operation = _first(attributes, "messaging.operation.type", "messaging.operation")
        if span.kind == KIND_PRODUCER or operation in ("send", "publish"):
            return "messaging"
    if "mcp.method.name" in attributes:
        return None
    if "database" in wanted and is_client and ("db.system.name" in attributes or "db.system" in attributes):
        return "database"
    system = _first(attributes, "rpc.system.name", "rpc.system")
    # The AWS SDKs' instrumentations hide their HTTP requests, so this span is all there is of one.
    return "rpc" if system and ("rpc" in wanted or (system == "aws-api" and "http" in wanted)) else None


# For each channel, the attributes that give the protocol, the method and the path.
_OTHER_SOURCES = {
    "database": (
        ("db.system.name", "db.system"),
        ("db.operation.name", "db.operation"),
        ("db.query.text", "db.statement"),
    ),
    "messaging": (
        ("messaging.system",),
        ("messaging.operation.type", "messaging.operation"),
        ("messaging.destination.name",),
    ),
    "rpc": (("rpc.system.name", "rpc.system"), ("rpc.method",), ("rpc.service",)),
}


def _other_target(channel: Channel, attributes: JsonObject) -> JsonObject:
    protocol, method, path = (_first(attributes, *keys) for keys in _OTHER_SOURCES[channel])
    host, port = _peer(attributes)
    return present(protocol=protocol, method=method, path_template=path, host=host, port=port)


def _peer(attributes: JsonObject) -> tuple[str | None, int | None]:
    host = _first(attributes, "server.address", "net.peer.name", "http.host", "network.peer.address", "net.peer.ip")
    port = as_integer(_first(attributes, "server.port", "net.peer.port", "network.peer.port"))
    host, attached = host_and_port(host) if host else (None, None)
    return host, port or attached


def _outcome(span: Span, attributes: JsonObject, action: JsonObject) -> JsonObject:
    is_http = action["channel"] == "http"
    status = as_integer(attributes.get("http.response.status_code") or attributes.get("http.status_code"))
    if status and status >= 100:
        return {"state": "completed", "http_status": status}
    if answer := _GRPC_ANSWERS.get(_first(attributes, "rpc.response.status_code", "rpc.grpc.status_code") or ""):
        return {"state": "completed", "error_type": answer}
    exception = _last_exception(span)
    error_type = _first(exception, "exception.type") or _first(attributes, "error.type", "http.error_name")
    if not error_type and span.status_code != STATUS_ERROR:
        return {"state": "sent" if is_http else "completed"}
    account = f"{error_type} {span.status_message} {exception.get('exception.message')}"
    # A type that names a timeout outweighs the wording of the message.
    cause = error_type if error_type and _TIMED_OUT.search(error_type) else account
    if _NEVER_LEFT.search(cause) and not _names_another_peer(account, action):
        state = "not_sent"
    elif _TIMED_OUT.search(account) or error_type == "23":  # 23 is how Node's fetch says TimeoutError.
        state = "timeout"
    elif "db.response.status_code" in attributes:
        state = "completed"
    else:
        state = "interrupted"
    return present(state=state, error_type=error_type)


def _names_another_peer(account: str, action: JsonObject) -> bool:
    """A refusal by the target of a hidden redirect means that the first request did arrive."""
    if not (peer := _NAMED_PEER.search(account)):
        return marker("echo") in account  # It may stand where the peer was named.
    return (peer[1].lower(), int(peer[2])) != (action.get("host"), action.get("port"))


def _last_exception(span: Span) -> JsonObject:
    events = orjson.loads(span.events) if span.events else []
    return next((event.get("attributes", {}) for event in reversed(events) if event.get("name") == "exception"), {})


def _first(attributes: JsonObject, *keys: str) -> str | None:
    for key in keys:
        if (value := attributes.get(key)) is not None:
            return as_text(value)
    return None
