"""The receiver's certificates. A handshake that fails leaves no trace here, so they are checked at start."""

import ipaddress
import logging
import ssl
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from sealspan.config import ConfigError
from sealspan.config.access import TlsConfig
from sealspan.config.values import read_pem
from sealspan.receiver import metrics

log = logging.getLogger(__name__)


def server_context(tls: TlsConfig) -> ssl.SSLContext:
    """For HTTP. Raises if the files could serve neither transport."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)

    def refuse_passphrase() -> bytes:
        raise ConfigError(f"tls: {tls.key_file} is encrypted: `openssl pkey` writes a copy without the passphrase")

    try:
        context.load_cert_chain(tls.cert_file, tls.key_file, refuse_passphrase)
    except OSError as error:
        raise ConfigError(
            f"tls: {tls.cert_file} and {tls.key_file} are not a PEM certificate and its key: {error}"
        ) from None
    own = _certificates(tls.cert_file)[0]
    _check_dates("cert_file", tls.cert_file, own)
    if not _suits_grpc(own):
        log.warning("tls: gRPC senders may fail to connect: the key in %s is not RSA, P-256 or P-384", tls.cert_file)
    if tls.client_ca_file:
        longest_valid = max(_certificates(tls.client_ca_file), key=lambda each: each.not_valid_after_utc)
        _check_dates("client_ca_file", tls.client_ca_file, longest_valid)
        context.load_verify_locations(tls.client_ca_file)
        context.verify_mode = ssl.CERT_REQUIRED
    return context


def names_in(peer_certificate: Mapping[str, Any]) -> Iterator[str]:
    """In the order and the spelling that gRPC gives them."""
    for kind, name in peer_certificate.get("subjectAltName", ()):
        yield str(ipaddress.ip_address(name)) if kind == "IP Address" else name
    yield from (name for part in peer_certificate.get("subject", ()) for key, name in part if key == "commonName")


def _certificates(path: Path) -> list[x509.Certificate]:
    try:
        return x509.load_pem_x509_certificates(read_pem(path))
    except (OSError, ValueError) as error:
        cause = error.strerror if isinstance(error, OSError) else "it is not a PEM certificate"
        raise ConfigError(f"tls: {path} cannot be read: {cause}") from None


def _check_dates(setting: str, path: Path, certificate: x509.Certificate) -> None:
    now, begins, ends = datetime.now(UTC), certificate.not_valid_before_utc, certificate.not_valid_after_utc
    if ends < now:
        raise ConfigError(f"tls: {path} expired at {ends:%Y-%m-%dT%H:%M:%SZ}, so no sender could connect: renew it")
    if begins > now:  # Time mends this, and it may be only this machine's clock.
        log.warning("tls: %s is not valid before %s", path, f"{begins:%Y-%m-%dT%H:%M:%SZ}")
    metrics.TLS_EXPIRY.labels(setting).set(ends.timestamp())


def _suits_grpc(certificate: x509.Certificate) -> bool:
    key = certificate.public_key()
    if isinstance(key, ec.EllipticCurvePublicKey):
        return isinstance(key.curve, ec.SECP256R1 | ec.SECP384R1)
    return isinstance(key, rsa.RSAPublicKey)
