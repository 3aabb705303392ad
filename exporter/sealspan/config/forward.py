"""The `[forward]` section."""

import os
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import SplitResult, urlsplit

from msgspec import Meta, field

from sealspan.config.values import Section
from sealspan.errors import SealspanError

HeaderName = Annotated[str, Meta(pattern=r"^[A-Za-z0-9][A-Za-z0-9_.-]*\Z", description="a header's name")]


class Header(Section, frozen=True):
    """A header's value: `text`, then what `env` or `file` holds, so that the config file needs no secret."""

    text: str = ""
    env: str | None = None
    file: Path | None = None

    def __post_init__(self) -> None:
        if self.env and self.file:
            raise ValueError("give a header either env or file")


class ForwardConfig(Section, frozen=True):
    endpoint: str
    protocol: Literal["grpc", "http/protobuf"] = "grpc"
    compression: Literal["gzip", "none"] = "gzip"
    headers: dict[HeaderName, Header | str] = field(default_factory=dict)
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None

    def __post_init__(self) -> None:
        url = self.url
        if url.scheme not in ("http", "https") or not url.hostname or url.port == 0 or url.query or url.fragment:
            raise ValueError("write the endpoint as https://HOST:PORT, or as http://HOST:PORT to go without TLS")
        if url.username or url.password:
            raise ValueError("put credentials in headers, not in the endpoint")
        if self.protocol == "grpc" and url.path.strip("/"):
            raise ValueError('a gRPC endpoint has no path: for OTLP over HTTP, set protocol = "http/protobuf"')
        if (self.cert_file is None) != (self.key_file is None):
            raise ValueError("cert_file and key_file go together")
        if url.scheme == "http" and (self.ca_file or self.cert_file):
            raise ValueError("certificates need an https:// endpoint")

    @property
    def url(self) -> SplitResult:
        return urlsplit(self.endpoint.strip())

    def header_values(self) -> dict[str, str]:
        """Read afresh each time, so that a rotated token needs no restart."""
        return {name.lower(): _value_of(name, header) for name, header in self.headers.items()}


def _value_of(name: str, header: str | Header) -> str:
    value = (header if isinstance(header, str) else header.text + _secret_of(name, header)).strip()
    if not (value.isascii() and value.isprintable()):
        raise SealspanError(f"forward.headers.{name} has characters that a header cannot carry")
    return value


def _secret_of(name: str, header: Header) -> str:
    if header.file:
        secret = header.file.read_text(encoding="utf-8-sig", errors="replace")
    elif header.env:
        secret = os.environ.get(header.env, "")
    else:
        return ""
    if not secret.strip():
        raise SealspanError(f"forward.headers.{name} is read from {header.file or header.env}, which holds nothing")
    return secret.strip()
