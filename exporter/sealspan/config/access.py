"""The `[tls]` and `[access]` sections."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from sealspan.config.values import Section

Right = Literal["send", "execute", "approve", "read", "vouch"]
LOCAL = "local"
NAME_PATTERN = r"^[A-Za-z0-9][\w.@:/-]{0,127}\Z"


class TlsConfig(Section, frozen=True):
    cert_file: Path
    key_file: Path
    client_ca_file: Path | None = None


class CallerConfig(Section, frozen=True):
    name: Annotated[str, Meta(pattern=NAME_PATTERN, description="up to 128 letters, digits and _.@:/-")]
    rights: frozenset[Right] = frozenset({"send"})
    token_sha256: Annotated[str, Meta(pattern=r"^[0-9a-f]{64}\Z", description="64 lower-case hex digits")] | None = None
    certificate: str | None = None

    def __post_init__(self) -> None:
        if (self.token_sha256 is None) == (self.certificate is None):
            raise ValueError("give a caller either token_sha256 or certificate")
        if self.name == LOCAL:
            raise ValueError(f"the name {LOCAL} is kept for callers that were not authenticated")


class AccessConfig(Section, frozen=True):
    callers: tuple[CallerConfig, ...] = ()
    local_rights: frozenset[Right] = frozenset({"send", "execute", "approve", "read"})
    tls_ends_at_proxy: bool = False

    def __post_init__(self) -> None:
        credentials = [caller.token_sha256 or caller.certificate for caller in self.callers]
        if len(set(credentials)) < len(credentials):
            raise ValueError("two callers have the same token or certificate")
