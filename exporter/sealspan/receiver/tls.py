"""The receiver's certificates. A handshake that fails leaves no trace here, so they are checked before use."""

import ipaddress
import logging
import ssl
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import grpc
from cryptography import x509
from cryptography.hazmat.primitives.asymmetric import ec, rsa

from sealspan.config import ConfigError
from sealspan.config.access import TlsConfig
from sealspan.config.values import read_pem
from sealspan.receiver import metrics
from sealspan.receiver.background import Job

log = logging.getLogger(__name__)

RENEWAL_SECONDS = 2


class _Pems(NamedTuple):
    key: bytes
    chain: bytes
    client_authorities: bytes | None


class Certificates:
    """Gives each new connection the newest sound version of the files."""

    def __init__(self, tls: TlsConfig) -> None:
        self._tls = tls
        self._context = server_context(tls)
        self._in_use = self._read()
        self._last_seen = self._last_tried = self._in_use
        self.http_context = self._context
        self.http_context.sni_callback = self._use_newest
        self.renewal = Job("TLS renewal", RENEWAL_SECONDS, self._renew, last_round=False)

    def grpc_credentials(self) -> grpc.ServerCredentials:
        given = self._in_use

        def configuration() -> grpc.ServerCertificateConfiguration:
            return grpc.ssl_server_certificate_configuration([(given.key, given.chain)], given.client_authorities)

        def renewed() -> grpc.ServerCertificateConfiguration | None:
            nonlocal given
            before, given = given, self._in_use
            return None if given is before else configuration()

        is_mutual = bool(given.client_authorities)
        return grpc.dynamic_ssl_server_credentials(configuration(), renewed, is_mutual)  # type: ignore[arg-type]

    def _use_newest(self, connection: ssl.SSLSocket | ssl.SSLObject, _name: str | None, _first: object) -> None:
        connection.context = self._context

    def _renew(self) -> None:
        """The files are written one by one, so they count once they have stood still for a round."""
        before, self._last_seen = self._last_seen, self._read()
        if self._last_seen != before or before == self._last_tried:
            return
        self._last_tried = before
        try:
            self._context, self._in_use = server_context(self._tls), before
        except ConfigError as error:
            log.error("%s; the earlier files stay in use", error)
        else:
            log.info("tls: new connections get the renewed files")

    def _read(self) -> _Pems:
        tls = self._tls
        authorities = read_pem(tls.client_ca_file) if tls.client_ca_file else None
        return _Pems(read_pem(tls.key_file), read_pem(tls.cert_file), authorities)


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
    own = x509.load_pem_x509_certificate(read_pem(tls.cert_file))
    _check_expiry(tls.cert_file, ends := own.not_valid_after_utc.timestamp())
    if (begins := own.not_valid_before_utc.timestamp()) > time.time():  # It may be only this machine's clock.
        log.warning("tls: %s is not valid before %s", tls.cert_file, _shown(begins))
    if not _suits_grpc(own):
        log.warning("tls: gRPC senders may fail to connect: the key in %s is not RSA, P-256 or P-384", tls.cert_file)
    if tls.client_ca_file:
        _require_clients_of(tls.client_ca_file, context)
    metrics.TLS_EXPIRY.labels("cert_file").set(ends)
    return context


def names_in(peer_certificate: Mapping[str, Any]) -> Iterator[str]:
    """In the order and the spelling that gRPC gives them."""
    for kind, name in peer_certificate.get("subjectAltName", ()):
        yield str(ipaddress.ip_address(name)) if kind == "IP Address" else name
    yield from (name for part in peer_certificate.get("subject", ()) for key, name in part if key == "commonName")


def _require_clients_of(ca_file: Path, context: ssl.SSLContext) -> None:
    try:
        context.load_verify_locations(ca_file)
    except OSError as error:
        raise ConfigError(f"tls: {ca_file} is not a PEM certificate: {error}") from None
    context.verify_mode = ssl.CERT_REQUIRED
    if ends := [ssl.cert_time_to_seconds(str(authority["notAfter"])) for authority in context.get_ca_certs()]:
        _check_expiry(ca_file, max(ends))
        metrics.TLS_EXPIRY.labels("client_ca_file").set(max(ends))


def _check_expiry(path: Path, ends: float) -> None:
    if ends < time.time():
        raise ConfigError(f"tls: {path} expired at {_shown(ends)}, so no sender could connect: renew it")


def _shown(seconds: float) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(seconds))


def _suits_grpc(certificate: x509.Certificate) -> bool:
    key = certificate.public_key()
    if isinstance(key, ec.EllipticCurvePublicKey):
        return isinstance(key.curve, ec.SECP256R1 | ec.SECP384R1)
    return isinstance(key, rsa.RSAPublicKey)
