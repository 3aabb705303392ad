"""Senders' values, of whatever type they came in, as the types that journal fields have."""

from typing import Annotated, Any

import msgspec

from sealspan_processors.span import MARKER_PREFIX, json_text

MAX_FIELD_LENGTH = 8192
MAX_LIST_LENGTH = 256
MAX_SAFE_INTEGER = 2**53 - 1

# A pattern that names a URL or a port would quietly match nothing.
HostPattern = Annotated[
    str,
    msgspec.Meta(
        pattern=r"^([A-Za-z0-9_.*?-]+|[0-9A-Fa-f*?]*(:[0-9A-Fa-f.*?]*){2,})\Z",
        description="a host with no scheme, port or path, such as api.example.com or *.example.com",
    ),
]


def as_text(value: Any) -> str | None:
    if value is None or value == "":
        return None
    text = value if isinstance(value, str) else json_text(value)
    return text if len(text) <= MAX_FIELD_LENGTH else text[: MAX_FIELD_LENGTH - 1] + "…"


def as_integer(value: Any) -> int | None:
    if type(value) is int:
        return value if abs(value) <= MAX_SAFE_INTEGER else None
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            return None
    return as_integer(int(value)) if isinstance(value, float) and value.is_integer() else None


def as_texts(value: Any) -> list[str] | None:
    members = value if isinstance(value, list) else [value]
    return list(filter(None, map(as_text, members[:MAX_LIST_LENGTH]))) or None


def normal_host(host: str) -> str:
    return host.lower().rstrip(".")


def host_and_port(address: str) -> tuple[str, int | None]:
    """The one spelling of a host that rules and filters see, and the port if one was attached."""
    if MARKER_PREFIX in (address := address.rpartition("@")[2]):
        return address, None
    host, colon, digits = address.rpartition(":")
    if colon and (":" not in host or host.endswith("]")) and (port := as_integer(digits)):
        return normal_host(host.strip("[]")), port
    return normal_host(address.strip("[]")), None
