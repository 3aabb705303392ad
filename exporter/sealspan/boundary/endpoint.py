"""Where the receiver is and how to prove who we are, from arguments or the standard OTLP variables."""

import ipaddress
import os
import ssl
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from sealspan.boundary.errors import BoundaryError

StrPath = str | os.PathLike[str]

GRPC_PORT, HTTP_PORT = 4317, 4318


@dataclass(frozen=True)
class Endpoint:
    host: str
    port: int
    tls: ssl.SSLContext | None = None
    authorization: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        return authority(self.host, self.port)


def authority(host: str, port: int) -> str:
    return f"[{host}]:{port}" if ":" in host else f"{host}:{port}"


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def find_endpoint(
    address: str | None = None,
    *,
    token: str | None = None,
    ca_file: StrPath | None = None,
    certificate_file: StrPath | None = None,
    key_file: StrPath | None = None,
) -> Endpoint:
    """Arguments win over SEALSPAN_ENDPOINT and SEALSPAN_TOKEN, which win over OTEL_EXPORTER_OTLP_*."""
    given = address or os.environ.get("SEALSPAN_ENDPOINT")
    scheme, host, port = _split(given or _otlp("ENDPOINT") or "127.0.0.1")
    if not given and port == HTTP_PORT:
        port = GRPC_PORT  # Spans may go over HTTP, but the executor's service is on the gRPC port beside it.
    ca_file = ca_file or _otlp("CERTIFICATE")
    if scheme:
        secure = scheme == "https"
    else:
        secure = (_otlp("INSECURE") or "").lower() != "true" and bool(ca_file or not is_loopback(host))
    certificate_file, key_file = certificate_file or _otlp("CLIENT_CERTIFICATE"), key_file or _otlp("CLIENT_KEY")
    return Endpoint(host, port, _tls(ca_file, certificate_file, key_file) if secure else None, _authorization(token))


def _otlp(name: str) -> str | None:
    return os.environ.get(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.environ.get(f"OTEL_EXPORTER_OTLP_{name}")


def _split(address: str) -> tuple[str, str, int]:
    problem = BoundaryError("the receiver's endpoint must be HOST:PORT, http://HOST:PORT or https://HOST:PORT")
    try:
        url = urlsplit(address.strip() if "://" in address else f"//{address.strip()}")
        port = url.port or (443 if url.scheme == "https" else GRPC_PORT)
    except ValueError:
        raise problem from None
    if not url.hostname or url.scheme not in ("", "http", "https"):
        raise problem
    return url.scheme, url.hostname, port


def _authorization(token: str | None) -> str | None:
    token = token or os.environ.get("SEALSPAN_TOKEN")
    pairs = (pair.partition("=") for pair in (_otlp("HEADERS") or "").split(","))
    headers = {name.strip().lower(): unquote(value).strip() for name, _, value in pairs}
    value = f"Bearer {token.strip()}" if token else headers.get("authorization")
    if value and not (value.isascii() and value.isprintable()):
        raise BoundaryError("the receiver's token has characters that a header cannot carry")
    return value


def _tls(ca_file: StrPath | None, certificate_file: StrPath | None, key_file: StrPath | None) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
        if certificate_file:
            context.load_cert_chain(certificate_file, key_file)
    except OSError as error:
        files = ", ".join(str(path) for path in (ca_file, certificate_file, key_file) if path)
        raise BoundaryError(f"cannot load the TLS files for the receiver ({files}): {error}") from None
    context.set_alpn_protocols(["h2"])
    return context
