"""Who a caller is, and what they may do."""

import secrets
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from hashlib import sha256
from typing import cast

import grpc

from sealspan.config import Config, ConfigError
from sealspan.config.access import LOCAL, AccessConfig, Right
from sealspan.errors import SealspanError


class UnauthenticatedError(SealspanError):
    pass


class ForbiddenError(SealspanError):
    pass


@dataclass(frozen=True)
class Caller:
    name: str
    rights: frozenset[Right]

    def require(self, right: Right) -> None:
        if right not in self.rights:
            raise ForbiddenError(f"the caller {self.name} lacks the right `{right}`")


def new_token() -> str:
    return f"sealspan_{secrets.token_urlsafe(32)}"


def token_hash(token: str) -> str:
    return sha256(token.encode(errors="replace")).hexdigest()


class Access:
    def __init__(self, config: AccessConfig) -> None:
        self._local = None if config.callers else Caller(LOCAL, config.local_rights)
        self._by_token = {c.token_sha256: Caller(c.name, c.rights) for c in config.callers if c.token_sha256}
        self._by_certificate = {c.certificate: Caller(c.name, c.rights) for c in config.callers if c.certificate}

    def authenticate(self, authorization: str | None, certificate_names: Iterable[str] = ()) -> Caller:
        """A token decides if one is given; otherwise a name in the verified client certificate does."""
        if self._local:
            return self._local
        if authorization:
            scheme, _, token = authorization.strip().partition(" ")
            if scheme.lower() == "bearer" and (caller := self._by_token.get(token_hash(token.strip()))):
                return caller
            raise UnauthenticatedError("the bearer token is not one that this receiver knows")
        for name in certificate_names:
            if caller := self._by_certificate.get(name):
                return caller
        raise UnauthenticatedError(
            "send `Authorization: Bearer TOKEN`, or a client certificate that the receiver lists"
        )

    def authenticate_grpc(self, context: grpc.ServicerContext) -> Caller:
        if self._local:
            return self._local
        authorization = next((value for key, value in context.invocation_metadata() if key == "authorization"), None)
        return self.authenticate(str(authorization) if authorization else None, _certificate_names(context))


def _certificate_names(context: grpc.ServicerContext) -> Iterable[str]:
    peer = cast(Mapping[str, list[bytes]], context.auth_context())
    for field in ("x509_subject_alternative_name", "x509_common_name"):
        yield from (name.decode(errors="replace") for name in peer.get(field, ()))


def check_exposure(config: Config) -> None:
    """Refuse a set-up that would let strangers in, or send tokens in the clear."""
    if any(caller.certificate for caller in config.access.callers) and not (config.tls and config.tls.client_ca_file):
        raise ConfigError("a caller is known by certificate, so tls.client_ca_file must be set")
    for address in (config.receiver.grpc, config.receiver.http):
        if address.is_loopback:
            continue
        if not config.access.callers:
            raise ConfigError(
                f"{address} is not a loopback address, and senders are not authenticated: "
                "add [[access.callers]] to the config (`sealspan token NAME` makes one)"
            )
        if not config.tls and not config.access.tls_ends_at_proxy:
            raise ConfigError(f"{address} is not a loopback address: set [tls], or access.tls_ends_at_proxy = true")
